"""Copies of a circuit on disjoint chains of well-calibrated qubits, so one shot serves many."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import scipy.sparse
from qiskit.circuit import ClassicalRegister, ParameterVector, QuantumCircuit
from qiskit.transpiler import CouplingMap, Target

from qrmm.circuits.backends.config import BackendConfig
from qrmm.circuits.backends.devices import place_on
from qrmm.circuits.backends.experiments import Experiment
from qrmm.core.errors import InputError

Chain = tuple[int, ...]

_CANDIDATES = 6000
_GATES_PER_LINK = 5  # weighs a link's error against a readout's


@dataclass(frozen=True)
class Tiled:
    """One experiment on all chains. Chain k's outcome is in the register `chain{k}`."""

    circuit: QuantumCircuit  # on the device's qubits, with measurements
    columns: list[list[int]]  # per chain: which of the experiment's parameters it takes
    measured: list[list[int]]  # per chain: the device's qubit behind each bit


def choose_chains(target: Target, length: int, config: BackendConfig) -> list[Chain]:
    """As many disjoint chains as the error limits allow, the best first."""
    if config.layout is not None:
        layout = config.layout
        if len(layout) % length or len(set(layout)) < len(layout):
            raise InputError(f"layout must list chains of {length} qubits, with no qubit twice.")
        return [layout[start : start + length] for start in range(0, len(layout), length)]
    costs = _good_chains(target, length, config)
    if not costs:
        raise InputError(
            f"The device has no chain of {length} qubits within max_gate_error and "
            "max_readout_error. Use fewer qubits, or raise those limits."
        )
    chains = list(costs)
    places = np.ravel(chains), np.repeat(np.arange(len(chains)), length)
    uses = scipy.sparse.csr_array((np.ones(len(chains) * length), places))
    errors = np.array(list(costs.values()))
    packing = scipy.optimize.milp(
        errors / (errors.max() or 1) / 4 - 1,
        integrality=1,
        bounds=(0, 1),
        constraints=[(uses, 0, 1), (np.ones(len(chains)), 0, config.max_tiles)],
        options={"mip_rel_gap": 0.02, "time_limit": 10},
    )
    chosen = [0] if packing.x is None or packing.x.max() < 0.5 else np.flatnonzero(packing.x > 0.5)
    return [chains[position] for position in chosen]


def _good_chains(target: Target, length: int, config: BackendConfig) -> dict[Chain, float]:
    """Chains by rising summed error."""

    def error(name: str, qubits: tuple[int, ...]) -> float:
        value = getattr(target[name].get(qubits), "error", None)
        return math.inf if value is None else value

    readout = {
        qubit: error("measure", (qubit,))
        for qubit in range(target.num_qubits)
        if max(
            error("measure", (qubit,)) / config.max_readout_error,
            error("sx", (qubit,)) / config.max_gate_error,
        )
        <= 1
    }
    links: dict[int, dict[int, float]] = defaultdict(dict)
    for name in {"cz", "ecr", "cx"} & set(target.operation_names):
        for a, b in target[name]:
            if a in readout and b in readout and error(name, (a, b)) <= config.max_gate_error:
                links[a][b] = links[b][a] = _GATES_PER_LINK * error(name, (a, b))
    chains: dict[Chain, float] = {(qubit,): cost for qubit, cost in readout.items()}
    for _ in range(length - 1):
        longer = {
            (*chain, qubit): cost + link + readout[qubit]
            for chain, cost in chains.items()
            for qubit, link in links[chain[-1]].items()
            if qubit not in chain
        }
        chains = dict(sorted(longer.items(), key=lambda item: item[1])[:_CANDIDATES])
    return {c: chains[c] for c in sorted(chains, key=chains.__getitem__) if c[0] <= c[-1]}


def tile(
    experiment: Experiment, target: Target, chains: Sequence[Chain], config: BackendConfig
) -> Tiled:
    n_qubits = experiment.circuit.num_qubits
    settings = config.optimization_level, tuple(range(n_qubits)), config.seed
    # Routed once on a line, so that every chain runs the same gates and stays within itself.
    gates = ["rz", "sx", "x", "measure", *(["cz"] if n_qubits > 1 else [])]
    line = Target.from_configuration(gates, n_qubits, CouplingMap.from_line(n_qubits))
    routed = place_on(line, experiment.circuit, experiment.qubits, *settings)

    placements = [
        place_on(target, routed.circuit, routed.measured, 1, c, config.seed) for c in chains
    ]
    angles = iter(ParameterVector("angle", sum(len(placed.columns) for placed in placements)))
    circuit = QuantumCircuit(target.num_qubits)
    for chain, placed in zip(chains, placements, strict=True):
        if (
            placed.physical != chain
            or placed.circuit.num_nonlocal_gates() > routed.circuit.num_nonlocal_gates()
        ):
            raise InputError(f"The qubits {list(chain)} are not a chain on this device.")
        own = placed.circuit.assign_parameters([next(angles) for _ in placed.columns])
        circuit.compose(own, chain, inplace=True)
    measured = [[placed.physical[qubit] for qubit in placed.measured] for placed in placements]
    circuit.barrier([qubit for chain in chains for qubit in chain])
    for position, qubits in enumerate(measured):
        circuit.add_register(register := ClassicalRegister(len(qubits), f"chain{position}"))
        circuit.measure(qubits, register)
    columns = [[routed.columns[column] for column in placed.columns] for placed in placements]
    return Tiled(circuit, columns, measured)


def calibration_circuits(n_qubits: int, qubits: Sequence[int]) -> list[QuantumCircuit]:
    """Read `qubits` back from all zeros, and from all ones."""
    circuits = []
    for prepared in (0, 1):
        circuit = QuantumCircuit(n_qubits)
        circuit.add_register(register := ClassicalRegister(len(qubits), "readout"))
        if prepared:
            circuit.x(qubits)
        circuit.barrier(qubits)
        circuit.measure(qubits, register)
        circuits.append(circuit)
    return circuits
