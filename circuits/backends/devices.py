"""Circuits placed on a device's qubits, with the calibration of those qubits."""

import copy
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.transpiler import Target, generate_preset_pass_manager

from qrmm.circuits.requests import once_per_circuit
from qrmm.core.errors import InputError, choose, import_extra


@dataclass(frozen=True, eq=False)
class Placement:
    """A transpiled circuit, cut down to the qubits that it uses."""

    circuit: QuantumCircuit  # without measurements
    physical: tuple[int, ...]  # the device's number for each of its qubits
    measured: tuple[int, ...]  # the qubit behind each bit of an outcome
    columns: list[int]  # of the original parameters, as some may have been optimised away
    device: Target

    @cached_property
    def target(self) -> Target:
        """The calibration of the gates that the circuit uses, by its own qubit numbers."""
        used: dict[str, dict[tuple[int, ...], Any]] = defaultdict(dict)
        places = [
            (g.name, tuple(self.circuit.find_bit(q).index for q in g.qubits)) for g in self.circuit
        ]
        for name, qubits in [*places, *(("measure", (qubit,)) for qubit in self.measured)]:
            used[name][qubits] = self.device[name][tuple(self.physical[q] for q in qubits)]
        properties = [copy.copy(self.device.qubit_properties[qubit]) for qubit in self.physical]
        target = Target(num_qubits=len(self.physical), qubit_properties=properties)
        for name, calibrations in used.items():
            target.add_instruction(self.device.operation_from_name(name), calibrations)
        return target

    @cached_property
    def readout_flips(self) -> np.ndarray:
        """P(1|0) and P(0|1) for each bit of an outcome. A target gives only their mean."""
        errors = [self.target["measure"][qubit,].error or 0.0 for qubit in self.measured]
        return np.repeat(errors, 2).reshape(-1, 2)

    @cached_property
    def gate_errors(self) -> dict[tuple[str, tuple[int, ...]], Any]:
        """Aer's model of each gate: thermal relaxation, and depolarisation for the rest."""
        from qiskit_aer.noise.device import basic_device_gate_errors

        return {
            (name, qubits): e for name, qubits, e in basic_device_gate_errors(target=self.target)
        }


@cache
def fake_device(name: str) -> Any:
    """A calibration snapshot that ships with qiskit-ibm-runtime, such as fake_kingston."""
    provider = import_extra("qiskit_ibm_runtime.fake_provider", "ibm")
    known = {
        b.backend_name: b
        for b in vars(provider).values()
        if hasattr(b, "conf_filename") and b.backend_name
    }
    return choose("device", name, known)()


@once_per_circuit
def place(
    circuit: QuantumCircuit,
    qubits: tuple[int, ...],
    device: str,
    optimization_level: int,
    layout: tuple[int, ...] | None,
    seed: int,
) -> Placement:
    return place_on(fake_device(device).target, circuit, qubits, optimization_level, layout, seed)


def place_on(
    device: Target,
    circuit: QuantumCircuit,
    qubits: tuple[int, ...],
    optimization_level: int,
    layout: tuple[int, ...] | None,
    seed: int,
) -> Placement:
    """Transpile once. Without a layout, the transpiler picks qubits by their calibration."""
    n_qubits = circuit.num_qubits
    if n_qubits > device.num_qubits:
        raise InputError(
            f"The circuit has {n_qubits} qubits, but the device only {device.num_qubits}."
        )
    if layout is not None and (
        len(set(layout[:n_qubits])) < n_qubits or max(layout) >= device.num_qubits
    ):
        raise InputError(
            f"layout needs {n_qubits} different qubits below {device.num_qubits}: got {layout}."
        )
    # Measuring first lets the transpiler weigh readout errors, and carries the bits through it.
    measured = QuantumCircuit(n_qubits).compose(circuit)
    measured.add_register(bits := ClassicalRegister(len(qubits), "meas"))
    measured.measure(qubits, bits)
    transpiled = generate_preset_pass_manager(
        optimization_level,
        target=device,
        initial_layout=None if layout is None else list(layout[:n_qubits]),
        seed_transpiler=seed,
    ).run(measured)

    gates = [gate for gate in transpiled.data if gate.name not in ("barrier", "delay")]
    starts = transpiled.layout.initial_virtual_layout(filter_ancillas=True)
    wires = [transpiled.qubits[starts[qubit]] for qubit in measured.qubits]
    wires = list(dict.fromkeys([*wires, *(qubit for gate in gates for qubit in gate.qubits)]))
    compact, sources = QuantumCircuit(len(wires)), [0] * len(qubits)
    for gate in gates:
        places = [wires.index(qubit) for qubit in gate.qubits]
        if gate.name == "measure":
            sources[transpiled.find_bit(gate.clbits[0]).index] = places[0]
        else:
            compact.append(gate.operation, places)
    column_of = {parameter: i for i, parameter in enumerate(circuit.parameters)}
    physical = tuple(transpiled.find_bit(wire).index for wire in wires)
    return Placement(
        compact, physical, tuple(sources), [column_of[p] for p in compact.parameters], device
    )
