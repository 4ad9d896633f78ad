"""Wide circuits against TensorCircuit-NG's light-cone mode: each qubit's ⟨Z⟩ after three layers.

Run by itself, it prints how qrmm's time grows with the width.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Row, agreement, best_time, race

QUBITS, LAYERS, BATCH = 46, 3, 256


def angles(n_qubits: int) -> np.ndarray:
    shape = BATCH, n_qubits * (2 * LAYERS - 1)
    return np.random.default_rng(0).uniform(-3, 3, shape).astype(np.float32)


def with_qrmm(n_qubits: int) -> dict[str, Callable]:
    import torch

    from qrmm.circuits import Simulator
    from qrmm.circuits.layers import layered_circuit, single_qubit_paulis

    simulator = Simulator(layered_circuit(n_qubits, LAYERS))
    values, observables = torch.from_numpy(angles(n_qubits)), single_qubit_paulis(n_qubits)

    def gradient() -> np.ndarray:
        leaf = values.detach().requires_grad_()
        return torch.autograd.grad(simulator.expectation(leaf, observables).sum(), leaf)[0].numpy()

    return {
        "forward": lambda: simulator.expectation(values, observables).numpy(),
        "gradient": gradient,
    }


def with_tensorcircuit(n_qubits: int) -> dict[str, Callable]:
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")

    def one_event(row: jax.Array) -> jax.Array:
        circuit, angle = tc.Circuit(n_qubits), iter(row)
        for layer in range(LAYERS):
            if layer:
                for first in (*range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)):
                    circuit.cz(first, first + 1)
            for gate in (circuit.rz, circuit.ry) if layer else (circuit.ry,):
                for qubit in range(n_qubits):
                    gate(qubit, theta=next(angle))
        found = [circuit.expectation_ps(z=[q], enable_lightcone=True) for q in range(n_qubits)]
        return jax.numpy.stack(found).real

    forward, values = jax.jit(jax.vmap(one_event)), jax.numpy.asarray(angles(n_qubits))
    return {"forward": lambda: np.asarray(forward(values))}


def rows() -> list[Row]:
    contenders = {"qrmm": with_qrmm, "peer": with_tensorcircuit}
    ours, peer = race({k: partial(f, QUBITS) for k, f in contenders.items()}, 1).values()
    note = agreement(ours.results["forward"], peer.results["forward"])
    label = f"{QUBITS} qubits, {LAYERS} layers, batch {BATCH}, forward"
    return [Row.of(label, "forward", ours, "TensorCircuit-NG, light cones", peer, note)]


def main() -> None:
    with_qrmm(2)["gradient"]()  # loads the kernels
    print("| Qubits | Ready, s | Forward, µs an event and qubit | Gradient over forward |")
    for n_qubits in (23, QUBITS, 92, 156):
        start = time.perf_counter()
        calls = with_qrmm(n_qubits)
        calls["gradient"]()
        ready = time.perf_counter() - start
        forward, gradient = (best_time(call, 1) for call in calls.values())
        each = 1e6 * forward / BATCH / n_qubits
        print(f"| {n_qubits} | {ready:.2f} | {each:.3f} | {gradient / forward:.1f} |")


if __name__ == "__main__":
    main()
