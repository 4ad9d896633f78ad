"""The fast simulator against the fastest of TensorCircuit-NG, PennyLane and Qulacs.

"Gradient" is the forward pass and the way back. Compilation is not timed.
"""

from dataclasses import replace
from functools import partial

from harness import Contender, Row, Timing, agreement, compiled_ahead, race
from workloads import (
    Workload,
    with_lightning,
    with_pennylane_jax,
    with_qrmm,
    with_qulacs,
    with_tensorcircuit,
)

HEADLINE = Workload()
WORKLOADS = (
    HEADLINE,
    *(Workload(qubits) for qubits in (6, 8, 12, 14)),
    *(Workload(batch=batch) for batch in (32, 4096)),
    Workload(entangler="CX ring"),
    Workload(encoding="ZZ map"),
    Workload(encoding="amplitude encoding"),
)
WITH_PENNYLANE_JAX = HEADLINE, Workload(6), Workload(8)


def jax_peers(work: Workload) -> dict[str, Contender]:
    peers = {"TensorCircuit-NG": partial(with_tensorcircuit, work)}
    if work.batch > HEADLINE.batch:
        in_parts = replace(work, batch=HEADLINE.batch)
        peers["TensorCircuit-NG, 256 at a time"] = partial(with_tensorcircuit, in_parts)
    return peers


def timings(work: Workload) -> dict[str, Timing]:
    """JAX's times vary from one process to the next, so it gets the best of several."""
    close = {"qrmm": partial(with_qrmm, work), **jax_peers(work)}
    others = {"Qulacs": partial(with_qulacs, work)}
    # PennyLane is far behind on most rows, so it runs only where it comes closest.
    if work.qubits == 14 or work.has_amplitudes or work == HEADLINE:
        others["PennyLane Lightning"] = partial(with_lightning, work)
    if work.entangler == "CX ring":  # the greedy contractor finds a poor order for it
        others["TensorCircuit-NG, plain contractor"] = partial(with_tensorcircuit, work, plain=True)
    if work in WITH_PENNYLANE_JAX:
        others["PennyLane with JAX"] = partial(with_pennylane_jax, work)
    return race(close, 3 if work == HEADLINE else 2, 0.3) | race(others, 1, 0.2)


def compare(work: Workload, call: str, ours: Timing, peers: dict[str, Timing]) -> Row:
    seconds, notes = {}, {}
    for name, peer in peers.items():
        if call in peer.results:
            mine, theirs = ours.results[call], peer.results[call]
            seconds[name] = peer.seconds[call] * work.batch / len(theirs)
            mine = mine[: len(theirs)]
            if mine.ndim == 2:
                mine = work.swap_bit_order(mine)[:, -theirs.shape[1] :]
            notes[name] = agreement(mine, theirs, 1e-3 * abs(theirs).max())
    fastest, second, *_ = sorted(seconds, key=seconds.__getitem__)
    return Row(
        f"{work}, {call}",
        fastest,
        (ours.seconds[call], seconds[fastest]),
        (ours.peak_mb, peers[fastest].peak_mb),
        f"{notes[fastest]}; next {second}, {seconds[second] / ours.seconds[call]:.0f}",
    )


def rows() -> list[Row]:
    found = []
    slow_to_compile = [partial(with_pennylane_jax, work) for work in WITH_PENNYLANE_JAX]
    slow_to_compile += [partial(with_tensorcircuit, work) for work in WORKLOADS]
    with compiled_ahead(slow_to_compile):
        for work in WORKLOADS:
            peers = timings(work)
            ours = peers.pop("qrmm")
            found += [compare(work, call, ours, peers) for call in ours.seconds]
    return found
