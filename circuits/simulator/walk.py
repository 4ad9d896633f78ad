"""Walks: passes over all amplitudes that look up two small tables, and may permute.

A sum of many Z strings depends on an amplitude's index only through a few parities. So the
strings are shared out among factors, each a table over at most `MAX_TABLE_BITS` parities. An
amplitude's position, destination and two table indices are all linear (over XOR) in a counter,
so a kernel keeps them packed in one integer and updates it with a single XOR per amplitude.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from operator import xor

MAX_QUBITS = 20
MAX_TABLE_BITS = 8
IDLE_BITS = 2  # if so many qubits sit out a walk, each step serves all their values
DESTINATION_SHIFT = MAX_QUBITS
FIRST_SHIFT = 2 * MAX_QUBITS
SECOND_SHIFT = FIRST_SHIFT + MAX_TABLE_BITS


@dataclass
class Factor:
    """Z strings, as bit masks, that lie in the span of `basis`."""

    basis: list[int] = field(default_factory=list)
    members: list[int] = field(default_factory=list)
    # Every mask in the span, with its coordinates in the basis.
    span: dict[int, int] = field(default_factory=lambda: {0: 0})

    def add(self, mask: int) -> None:
        if mask not in self.span:
            bit = 1 << len(self.basis)
            self.span |= {known ^ mask: index | bit for known, index in self.span.items()}
            self.basis.append(mask)
        self.members.append(mask)


def factor_pairs(masks: Iterable[int], width: int) -> list[tuple[Factor, Factor]]:
    """Share out Z strings on `width` qubits among factors, two for each walk."""
    bits = min(MAX_TABLE_BITS, width // 2 + 1)
    factors: list[Factor] = []
    for mask in sorted(masks, key=lambda mask: (mask.bit_length(), mask)):
        homes = [f for f in factors if mask in f.span] or [
            f for f in factors if len(f.basis) < bits
        ]
        if not homes:
            factors.append(Factor())
        (homes or factors[-1:])[0].add(mask)
    return list(zip_longest(factors[::2], factors[1::2], fillvalue=Factor()))


def walk_steps(
    bits: Sequence[int], first: Factor, second: Factor, outputs: Sequence[int]
) -> list[int]:
    """What to XOR into the packed indices when the counter's lowest set bit is 0, 1, ....

    The walk covers the positions made of `bits`. Bit q of an amplitude's destination is the
    parity of its position under `outputs[q]`.
    """

    def pack(position: int) -> int:
        return (
            position
            | _parities(position, outputs) << DESTINATION_SHIFT
            | _parities(position, first.basis) << FIRST_SHIFT
            | _parities(position, second.basis) << SECOND_SHIFT
        )

    # Neighbours in the walk differ in a low and a high bit. Both table indices then change at
    # each step, and no sum into a table has to wait for the previous one.
    directions = [1 << bit for bit in bits]
    if len(bits) > 1:
        directions[0] |= directions[-1]
    steps = list(accumulate(map(pack, directions), xor))
    return steps + [0] * (MAX_QUBITS + 1 - len(bits))


def _parities(position: int, masks: Sequence[int]) -> int:
    return sum(((position & mask).bit_count() & 1) << bit for bit, mask in enumerate(masks))
