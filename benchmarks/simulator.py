"""The fast simulator against TensorCircuit-NG with JAX: forward, and forward plus gradient.

The circuit has layers of RY and RZ on each qubit and a CZ chain; the result is the mean Z.
Every event has its own angles.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import machine, race

Calls = dict[str, Callable[[], np.ndarray]]


def draw_angles(qubits: int, layers: int, batch: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-3, 3, (batch, 2 * qubits * layers)).astype("f4")


def build(qubits: int, layers: int, angles: Any, ry: Callable, rz: Callable, cz: Callable) -> None:
    for layer in range(layers):
        for qubit in range(qubits):
            ry(angles[2 * (layer * qubits + qubit)], qubit)
            rz(angles[2 * (layer * qubits + qubit) + 1], qubit)
        for qubit in range(qubits - 1):
            cz(qubit, qubit + 1)


def with_qrmm(qubits: int, layers: int, batch: int) -> Calls:
    import torch
    from qiskit.circuit import ParameterVector, QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    from qrmm.circuits import Simulator

    circuit = QuantumCircuit(qubits)
    build(
        qubits,
        layers,
        ParameterVector("a", 2 * qubits * layers),
        circuit.ry,
        circuit.rz,
        circuit.cz,
    )
    terms = [("Z", [qubit], 1 / qubits) for qubit in range(qubits)]
    mean_z = [SparsePauliOp.from_sparse_list(terms, qubits)]
    simulator, values = Simulator(circuit), torch.from_numpy(draw_angles(qubits, layers, batch))

    def gradient() -> np.ndarray:
        leaf = values.detach().requires_grad_()
        return torch.autograd.grad(simulator.expectation(leaf, mean_z).sum(), leaf)[0].numpy()

    return {
        "forward": lambda: simulator.expectation(values, mean_z)[:, 0].numpy(),
        "gradient": gradient,
    }


def with_tensorcircuit(contractor: str, qubits: int, layers: int, batch: int) -> Calls:
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_contractor(contractor, **({"preprocessing": True} if contractor == "greedy" else {}))
    mean_z = 1 - 2 * np.bitwise_count(np.arange(2**qubits)).astype("f4") / qubits

    def one_event(angles: Any) -> Any:
        c = tc.Circuit(qubits)
        build(
            qubits,
            layers,
            angles,
            lambda a, q: c.ry(q, theta=a),
            lambda a, q: c.rz(q, theta=a),
            c.cz,
        )
        # One pass over the final state is much faster than an expectation call for each qubit.
        state = c.state()
        return (state.real**2 + state.imag**2) @ mean_z

    values = jax.numpy.asarray(draw_angles(qubits, layers, batch))
    forward, gradient = jax.jit(jax.vmap(one_event)), jax.jit(jax.vmap(jax.grad(one_event)))
    return {
        "forward": lambda: np.asarray(forward(values)),
        "gradient": lambda: np.asarray(gradient(values)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"qubits": 10, "layers": 5, "batch": 256, "processes": 3}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    options = parser.parse_args()
    size = options.qubits, options.layers, options.batch
    contenders = {"qrmm": partial(with_qrmm, *size)}
    for contractor in ("greedy", "plain-experimental"):
        contenders[f"TensorCircuit-NG, {contractor}"] = partial(
            with_tensorcircuit, contractor, *size
        )
    timings = race(contenders, options.processes)

    print("{} qubits, {} layers, batch {}; ".format(*size) + machine())
    print(f"{'µs per event':40}{'forward':>10}{'gradient':>10}{'peak MB':>10}")
    for name, timing in timings.items():
        times = "".join(f"{s / options.batch * 1e6:10.2f}" for s in timing.seconds.values())
        print(f"{name:40}{times}{timing.peak_mb:10.0f}")
    ours = timings.pop("qrmm")
    for work, seconds in ours.seconds.items():
        for peer in timings.values():
            np.testing.assert_allclose(ours.results[work], peer.results[work], atol=1e-4)
        fastest = min(peer.seconds[work] for peer in timings.values())
        print(f"{work}: {fastest / seconds:.1f} times the fastest peer, with the same numbers")


if __name__ == "__main__":
    main()
