import numpy as np
import pytest
import torch
from qiskit import qasm3
from qiskit.circuit.library import efficient_su2, zz_feature_map
from qiskit.quantum_info import DensityMatrix, Statevector
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import BaseKernel, FidelityStatevectorKernel

import qrmm
from qrmm.circuits import CircuitLayer, FidelityKernel, resolve_backend
from qrmm.circuits.backends import exact
from qrmm.circuits.encodings import ENCODINGS, EncodingRequest
from qrmm.circuits.layers import slots

RNG = np.random.default_rng(0)
Y = np.arange(240) % 2
X = RNG.normal(size=(240, 3)) * [1, 2, 3] + 2.5 * Y[:, None] * [1, 2, 0]
ENCODING_CHOICES = pytest.mark.parametrize(
    "encoding", ["angle", "amplitude", zz_feature_map(3, reps=1)], ids=["angle", "amplitude", "zz"]
)
SMALL = {"n_qubits": 3, "n_layers": 2, "scaling": "standard"}


def scores(model, X):
    return model.anomaly_score(X) if hasattr(model, "anomaly_score") else model.decision_function(X)


@ENCODING_CHOICES
@pytest.mark.parametrize("kind", [qrmm.VariationalClassifier, qrmm.QuantumAutoencoder])
def test_every_export_gives_the_scores(kind, encoding, tmp_path):
    qrmm.save(kind(encoding=encoding, max_epochs=2, **SMALL).fit(X, Y), tmp_path / "m")
    model = qrmm.load(tmp_path / "m")
    expected, values = scores(model, X[:3]), model.circuit_values(X[:3])
    (observable,) = model.observables()

    def measure(circuits):
        return [Statevector(circuit).expectation_value(observable).real for circuit in circuits]

    unbound = qasm3.loads(model.to_qasm3())
    for found in (
        measure(model.to_qiskit(event) for event in X[:3]),
        measure(qasm3.loads(model.to_qasm3(event)) for event in X[:3]),
        measure(unbound.assign_parameters(row) for row in values),
        model.to_estimator_qnn().forward(values, None)[:, 0],
        model.to_pennylane()(values)[0],
        [model.to_pennylane("lightning.qubit")(row)[0] for row in values],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert "Ry" in str(model.draw())


@ENCODING_CHOICES
@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
def test_kernel_models_learn_with_each_encoding(kernel, encoding):
    options = {"kernel": kernel, "encoding": encoding, **SMALL}
    assert (
        qrmm.QuantumKernelClassifier(**options).fit(X[:160], Y[:160]).score(X[160:], Y[160:]) > 0.85
    )
    detector = qrmm.QuantumOneClassSVM(**options).fit(X[Y == 0])
    assert np.mean(detector.predict(X[Y == 1]) == -1) > 0.15


@pytest.mark.parametrize(
    "model",
    [
        qrmm.VariationalClassifier(max_epochs=2),
        qrmm.QuantumAutoencoder(max_epochs=2),
        qrmm.QuantumKernelClassifier(n_landmarks=8),
        qrmm.QuantumOneClassSVM(kernel="projected", n_landmarks=8),
    ],
    ids=["vqc", "qae", "fidelity", "projected"],
)
def test_loaded_amplitudes_and_the_rotation_tree_give_the_same_scores(model):
    wide = np.c_[X, X**2, X**3, np.sin(X)]
    loaded = scores(model.set_params(encoding="amplitude").fit(wide, Y), wide[:5])
    request = model.request(wide[:5])
    assert request.circuit is model.circuit_
    by_request = model.scores_from(resolve_backend("simulator").run(request))
    np.testing.assert_allclose(by_request, loaded, atol=1e-3)
    np.testing.assert_allclose(scores(model.set_params(backend="aer"), wide[:5]), loaded, atol=1e-3)


@ENCODING_CHOICES
def test_the_hybrid_form_learns(encoding):
    wide = np.c_[X, RNG.normal(size=(240, 2))]
    model = qrmm.VariationalClassifier(encoding=encoding, hybrid=True, max_epochs=15, **SMALL)
    assert model.fit(wide, Y).score(wide, Y) > 0.9


def test_a_feature_map_must_fit_the_features():
    with pytest.raises(ValueError, match="4 parameters, but X has 3"):
        qrmm.QuantumKernelClassifier(encoding=zz_feature_map(4)).fit(X, Y)


def test_the_autoencoder_approaches_its_floor_which_qiskit_confirms():
    options = {
        "n_layers": 9,
        "whiten": False,
        "learning_rate": 0.03,
        "n_latent": 1,
        "input_scale": 0.5,
        "scaling": "none",
    }
    model = qrmm.QuantumAutoencoder(encoding="amplitude", **options).fit(X / 3, X_val=X / 3)
    states = (Statevector(row / np.linalg.norm(row)) for row in np.c_[np.ones(240), X / 6])
    mean = np.mean([DensityMatrix(state).data for state in states], axis=0)
    assert model.loss_floor_ == pytest.approx(1 - np.linalg.eigvalsh(mean)[-2:].sum(), abs=1e-5)
    assert model.loss_ == pytest.approx(model.anomaly_score(X / 3).mean(), abs=1e-6)
    assert model.loss_floor_ - 1e-5 < model.loss_ < 1.03 * model.loss_floor_


def test_each_sector_keeps_to_its_own_neighbouring_qubits():
    wiring = ENCODINGS["sectors"](EncodingRequest(46, 10, 3, groups=qrmm.C46_SECTORS)).wiring
    qubit_of_angle, labels = np.array([s.qubit for s in slots(10, 3)]), np.array(qrmm.C46_SECTORS)
    used = [set(qubit_of_angle[wiring[labels == s].any(0)]) for s in ("energy", "rapidity", "mass")]
    assert used == [{0, 1, 2}, {3, 4, 5, 6}, {7, 8, 9}]
    assert wiring.any(1).all()


@pytest.mark.parametrize("state_bytes", [2**28, 1])
def test_the_fidelity_kernel_matches_qiskit_machine_learning(state_bytes, monkeypatch):
    monkeypatch.setattr(exact, "_STATE_BYTES", state_bytes)
    monkeypatch.setattr(exact, "_BLOCK_ROWS", 7)
    ours, theirs = (
        k(feature_map=zz_feature_map(3)) for k in (FidelityKernel, FidelityStatevectorKernel)
    )
    assert isinstance(ours, BaseKernel)
    np.testing.assert_allclose(ours.evaluate(X[:40]), theirs.evaluate(X[:40]), atol=1e-5)
    np.testing.assert_allclose(
        ours.evaluate(X[:20], Y=X[9:50]), theirs.evaluate(X[:20], X[9:50]), atol=1e-5
    )
    margins = [
        QSVC(quantum_kernel=kernel).fit(X[:30] / 9, Y[:30]).decision_function(X[30:40] / 9)
        for kernel in (ours, theirs)
    ]
    np.testing.assert_allclose(*margins, atol=5e-3)


def test_the_circuit_layer_trains_inside_a_users_network():
    torch.manual_seed(0)
    circuit = efficient_su2(3, reps=1)
    network = torch.nn.Sequential(
        torch.nn.Linear(3, 12), CircuitLayer(circuit), torch.nn.Linear(3, 1)
    )
    optimiser = torch.optim.Adam(network[0].parameters(), 0.05)
    inputs, losses = torch.tensor(X / 5, dtype=torch.float32).view(2, 120, 3), []
    for _ in range(40):
        optimiser.zero_grad()
        losses.append((network(inputs) - 0.2).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 10
