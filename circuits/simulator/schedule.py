"""Put gates into alternating layers, keeping the state narrow for as long as possible.

An odd layer holds real Y rotations, and an even one all phases and CNOTs between two of those.
A qubit that no gate has touched takes no room. So the circuit runs in stages: first every gate
that needs only the lowest few qubits, however deep it lies, then those that need a few more.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from qrmm.circuits.simulator.cones import needs
from qrmm.circuits.simulator.gates import Cnot, Gate, Load, Phase, Rotation, qubits_of
from qrmm.circuits.simulator.walk import IDLE_BITS

QUBITS_PER_PASS = 3
_NARROWEST_STAGE = 4

# Measured times for each amplitude, relative to one another.
_PASS_COST, _ROTATION_COST, _WALK_COST, _SHARED_WALK_COST, _READOUT_COST = 0.7, 0.4, 2.3, 1.2, 3.0
_SET_UP_COST = 60  # for each layer


class Schedule(NamedTuple):
    width: int
    layers: dict[int, list]  # by depth; layer 0 holds a load, and phases that act on |0...0⟩
    cost: float


def schedule(gates: Sequence[Gate], width: int) -> Schedule:
    """The cheapest of a few ways to cut the circuit into stages."""
    gates = [gate for gate in gates if isinstance(gate, Cnot | Load) or gate.angle]
    # A load overwrites the state, so no stage may come before it.
    loaded = max((max(gate.qubits) + 1 for gate in gates if isinstance(gate, Load)), default=0)
    widths = [max(mask.bit_length(), loaded) for mask in needs(gates).gates]
    tops = range(width - 1, max(width - 2 - QUBITS_PER_PASS, _NARROWEST_STAGE - 1), -1)
    options = []
    for cuts in [(), *(range(top, _NARROWEST_STAGE - 1, -QUBITS_PER_PASS) for top in tops)]:
        stage_of = [sum(cut < needed for cut in cuts) for needed in range(width + 1)]
        stages: list[list[Gate]] = [[] for _ in range(len(cuts) + 1)]
        for gate, needed in zip(gates, widths, strict=True):
            stages[stage_of[needed]].append(gate)
        layers = _layers(stages, width)
        options.append(Schedule(width, layers, _cost(layers) + _READOUT_COST * 2**width))
    return min(options, key=lambda option: option.cost)


def _layers(stages: list[list[Gate]], width: int) -> dict[int, list]:
    """Each gate goes into its stage's earliest layer of its kind."""
    layers: dict[int, list] = defaultdict(list)
    start = 0
    for stage in stages:
        reached = [start] * width
        for gate in stage:
            qubits = qubits_of(gate)
            depth = max([reached[qubit] for qubit in qubits], default=0)
            depth += (depth + isinstance(gate, Rotation)) % 2
            if depth or not isinstance(gate, Cnot):
                layers[depth].append(gate)
            for qubit in qubits:
                reached[qubit] = 2 if isinstance(gate, Load) else depth
        start = (max(reached, default=0) + 1) // 2 * 2
    return layers


def _cost(layers: dict[int, list]) -> float:
    total, width = 0.0, 0
    for depth, layer in sorted(layers.items()):
        qubits = {qubit for gate in layer for qubit in qubits_of(gate)}
        widening = (qubits_of(gate) for gate in layer if not isinstance(gate, Phase))
        width = max(width, 1 + max(map(max, widening), default=-1))
        if depth % 2:
            passes = math.ceil(len(qubits) / QUBITS_PER_PASS)
            cost = passes * _PASS_COST + len(qubits) * _ROTATION_COST
            cost = _PASS_COST + _ROTATION_COST * QUBITS_PER_PASS if depth == 1 else cost
        else:
            cost = _SHARED_WALK_COST if width - len(qubits) >= IDLE_BITS else _WALK_COST
        total += cost * 2**width + _SET_UP_COST
    return total
