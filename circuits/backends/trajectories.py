"""A device's noise as Pauli errors, on the fast simulator.

A transpiled circuit is Clifford gates and RZ rotations. A Pauli error can be moved through all
of them to the end: on the way it only reverses some RZ angles, and at the end it flips some
measured bits. So a faulty shot is the noiseless circuit with other signs, in a lane of its own,
and all shots without an error share one state.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import RZGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Chi, Clifford, pauli_basis

from qrmm.circuits.backends.devices import Placement
from qrmm.circuits.backends.parities import (
    Strings,
    membership,
    readout_factors,
    summed_shots,
    z_observables,
)
from qrmm.circuits.free_angles import AngleMap
from qrmm.circuits.simulator.api import Simulator

_AMPLITUDES_AT_ONCE = 2**20
_SHOTS_AT_ONCE = 2**16
_WIDE_TRAJECTORIES_AT_ONCE = 1024


class _Faults(NamedTuple):
    """One row for each noisy gate."""

    hazards: np.ndarray  # the running sum of -log P(no error)
    choices: np.ndarray  # (gates, 15): cumulative shares of the Paulis other than I
    # (gates, 15, words): bits for the flipped outcomes, then from a new word the reversed angles
    effects: np.ndarray


@dataclass(frozen=True)
class NoisyCircuit:
    simulator: Simulator
    angles: AngleMap
    faults: _Faults
    measured: tuple[int, ...]

    @cached_property
    def outcome_of(self) -> np.ndarray:
        """For each basis state."""
        states = np.arange(2**self.simulator.n_qubits)
        return np.sum([(states >> q & 1) << bit for bit, q in enumerate(self.measured)], axis=0)

    def frequencies(
        self, values: np.ndarray, shots: int, flips: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        counts = np.zeros((len(values), 2 ** len(flips)))
        step = max(16, _AMPLITUDES_AT_ONCE >> self.simulator.n_qubits)
        for signed, *shots_of in self._trajectories(values, shots, step, rng):
            states = self.simulator.states(signed).numpy()
            _count_outcomes(states, *shots_of, self.outcome_of, flips, rng, counts)
        return counts / shots

    def parities(
        self,
        values: np.ndarray,
        shots: int,
        strings: Strings,
        flips: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The mean of each Z string, through its light cone in every trajectory."""
        observables = z_observables(strings, self.measured, self.simulator.n_qubits)
        holds, factors = membership(strings, len(flips)), readout_factors(strings, flips)
        totals = np.zeros((len(values), len(strings)))
        trajectories = self._trajectories(values, shots, _WIDE_TRAJECTORIES_AT_ONCE, rng)
        for signed, owners, repeats, effects in trajectories:
            flipped = np.unpackbits(effects.view(np.uint8), 1, len(flips), bitorder="little")
            signs = 1 - 2 * (flipped @ holds % 2)
            means = self.simulator.expectation(signed, observables).numpy() * signs * factors
            np.add.at(totals, owners, summed_shots(means, repeats[:, None], rng))
        return totals / shots

    def _trajectories(
        self, values: np.ndarray, shots: int, step: int, rng: np.random.Generator
    ) -> Iterator[tuple[torch.Tensor, np.ndarray, np.ndarray, np.ndarray]]:
        """For `step` of them at a time: their angles, events, numbers of shots and effects."""
        angles = self.angles(torch.from_numpy(values)).numpy()
        events_at_once, outcome_words = max(1, _SHOTS_AT_ONCE // shots), _words(len(self.measured))
        for first in range(0, len(values), events_at_once):
            events = np.arange(first, min(first + events_at_once, len(values)))
            owners, repeats, effects = _draw_trajectories(self.faults, events, shots, rng)
            for start in range(0, len(owners), step):
                part = slice(start, start + step)
                signed = _signed_angles(angles, owners[part], effects[part], outcome_words)
                yield torch.from_numpy(signed), owners[part], repeats[part], effects[part]


def _words(bits: int) -> int:
    return 1 + bits // 64


def pauli_probabilities(error: Any) -> np.ndarray:
    """A channel's Pauli twirl, in the order of Qiskit's `pauli_basis`."""
    return np.diag(Chi(error.to_quantumchannel()).data).real.clip(min=0) / 2**error.num_qubits


@lru_cache(32)
def noisy_circuit(placed: Placement) -> NoisyCircuit:
    n_qubits = placed.circuit.num_qubits
    gates = [(g, tuple(placed.circuit.find_bit(q).index for q in g.qubits)) for g in placed.circuit]
    rotations = [gate.params[0] for gate, _ in gates if _clifford(gate) is None]
    circuit, fresh = QuantumCircuit(n_qubits), iter(ParameterVector("angle", len(rotations)))
    for gate, qubits in gates:
        circuit.append(RZGate(next(fresh)) if _clifford(gate) is None else gate.operation, qubits)

    # Going backwards: what an X (first) or a Z on each qubit at this point would do, as bits.
    does = np.zeros((2, n_qubits), object)
    does[0, list(placed.measured)] = [1 << bit for bit in range(len(placed.measured))]
    twirls = {key: pauli_probabilities(error) for key, error in placed.gate_errors.items()}
    outcome_words = _words(len(placed.measured))
    words, rotation, rows = outcome_words + _words(len(rotations)), len(rotations), []
    for gate, qubits in reversed(gates):
        here = does[:, list(qubits)].ravel()
        if (twirl := twirls.get((gate.name, qubits))) is not None and twirl[1:].sum() > 0:
            rows.append((twirl[1:], _combine(_errors(len(qubits)), here)))
        if (tableau := _clifford(gate)) is None:
            rotation -= 1
            does[0, qubits[0]] ^= 1 << 64 * outcome_words + rotation
        else:
            does[:, list(qubits)] = _combine(tableau, here).reshape(2, -1)

    shares, effects = np.zeros((len(rows), 15)), np.zeros((len(rows), 15, words), np.uint64)
    for row, (probabilities, results) in enumerate(reversed(rows)):
        shares[row, : len(results)] = probabilities
        packed = b"".join(int(bits).to_bytes(8 * words, "little") for bits in results)
        effects[row, : len(results)] = np.frombuffer(packed, "<u8").reshape(-1, words)
    rates = shares.sum(axis=1)
    faults = _Faults(np.cumsum(-np.log1p(-rates)), shares.cumsum(axis=1) / rates[:, None], effects)
    return NoisyCircuit(
        Simulator(circuit), AngleMap.of(rotations, placed.circuit), faults, placed.measured
    )


def _combine(selections: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """The effect of each product of X and Z errors that a row selects."""
    return np.bitwise_xor.reduce(np.where(selections, effects, 0), axis=1)


@cache
def _errors(n_qubits: int) -> np.ndarray:
    paulis = pauli_basis(n_qubits)[1:]
    return np.c_[paulis.x, paulis.z]


def _clifford(gate: Any) -> np.ndarray | None:
    """What the gate turns each X and Z into. None for an RZ that is not a Clifford gate."""
    if gate.name != "rz":
        return _tableau(gate.name)
    if gate.is_parameterized():
        return None
    quarters = float(gate.params[0]) / (math.pi / 2)
    return (
        _tableau("s" if round(quarters) % 2 else "id")
        if abs(quarters - round(quarters)) < 1e-9
        else None
    )


@cache
def _tableau(name: str) -> np.ndarray:
    return Clifford(get_standard_gate_name_mapping()[name]).symplectic_matrix


@numba.njit(cache=True, nogil=True)
def _draw_trajectories(
    faults: _Faults, events: np.ndarray, shots: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each state to simulate: its event, its number of shots and its errors' effect."""
    hazards, words = faults.hazards, faults.effects.shape[2]
    capacity = len(events) * (shots + 1)
    owners, repeats = np.empty(capacity, np.int64), np.zeros(capacity, np.int64)
    effects = np.zeros((capacity, words), np.uint64)
    count = 0
    for event in events:
        clean, owners[count] = count, event
        count += 1
        for _ in range(shots):
            # Jump from one faulty gate straight to the next.
            reached, changed = rng.standard_exponential(), False
            while len(hazards) and reached < hazards[-1]:
                gate = np.searchsorted(hazards, reached)
                pauli = np.searchsorted(faults.choices[gate, :-1], rng.random())
                for word in range(words):
                    effects[count, word] ^= faults.effects[gate, pauli, word]
                    changed |= effects[count, word] != 0
                reached = hazards[gate] + rng.standard_exponential()
            if changed:
                owners[count], repeats[count] = event, 1
                count += 1
            else:
                repeats[clean] += 1
    return owners[:count], repeats[:count], effects[:count]


@numba.njit(cache=True, nogil=True)
def _signed_angles(
    angles: np.ndarray, owners: np.ndarray, effects: np.ndarray, first_word: int
) -> np.ndarray:
    signed = np.empty((len(owners), angles.shape[1]))
    for row in range(len(owners)):
        for i in range(angles.shape[1]):
            reverse = effects[row, first_word + (i >> 6)] >> np.uint64(i & 63) & np.uint64(1)
            signed[row, i] = angles[owners[row], i] * (1.0 - 2.0 * reverse)
    return signed


@numba.njit(cache=True, nogil=True)
def _count_outcomes(
    states: np.ndarray,
    owners: np.ndarray,
    repeats: np.ndarray,
    effects: np.ndarray,
    outcome_of: np.ndarray,
    flips: np.ndarray,
    rng: np.random.Generator,
    counts: np.ndarray,
) -> None:
    running = np.empty(states.shape[1])
    for row in range(len(states)):
        total = 0.0
        for i in range(len(running)):
            total += states[row, i].real ** 2 + states[row, i].imag ** 2
            running[i] = total
        for _ in range(repeats[row]):
            outcome = outcome_of[np.searchsorted(running, rng.random() * total)]
            outcome ^= np.int64(effects[row, 0])
            for bit in range(len(flips)):
                if rng.random() < flips[bit, outcome >> bit & 1]:
                    outcome ^= 1 << bit
            counts[owners[row], outcome] += 1
