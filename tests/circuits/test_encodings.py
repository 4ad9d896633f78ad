import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Statevector, entropy, partial_trace

import qrmm
from qrmm.circuits.amplitudes import tree_angles
from qrmm.circuits.encodings import ENCODINGS, EncodingRequest, with_reference
from qrmm.circuits.layers import layered_circuit
from qrmm.learning.bounds import bounded


@given(st.integers(0, 10**6), st.integers(1, 46), st.sampled_from([0, 0.3, 1]))
def test_the_rotation_tree_prepares_the_features_and_the_reference(seed, n_features, filled):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_features) * (rng.random(n_features) < filled)
    circuit = ENCODINGS["amplitude"](EncodingRequest(n_features, 10, 1)).circuit
    state = Statevector(
        circuit.assign_parameters(tree_angles(with_reference(torch.tensor(x[None])))[0].numpy())
    )
    np.testing.assert_allclose(
        state.data[: n_features + 1], [1, *x] / np.sqrt(1 + x @ x), atol=1e-6
    )


@pytest.mark.parametrize(
    "options", [{}, {"n_layers": 1}, {"n_qubits": 3, "n_layers": 2}, {"encoding": "amplitude"}]
)
def test_every_feature_moves_the_score(options):
    X = np.random.default_rng(0).exponential(size=(80, 46))
    model = qrmm.VariationalClassifier(max_epochs=1, **options).fit(X, np.arange(80) % 2)
    moved = model.decision_function(X[0] + 3 * np.eye(46)) - model.decision_function(X[:1])
    assert np.abs(moved).min() > 1e-6


@pytest.mark.parametrize("entangle", [True, False])
def test_layers_fit_a_line_and_entangle_across_every_cut(entangle):
    circuit = layered_circuit(6, 3, entangle)
    pairs = [[circuit.find_bit(q).index for q in gate.qubits] for gate in circuit.data]
    assert all(max(pair) - min(pair) <= 1 for pair in pairs)
    state = Statevector(circuit.assign_parameters(np.random.default_rng(0).uniform(1, 2, 30)))
    for cut in range(1, 6):
        assert (entropy(partial_trace(state, list(range(cut)))) > 0.1) == entangle


def test_extreme_values_stay_ordered_and_bounded():
    mapped = bounded(torch.logspace(-2, 3, 50))
    assert (mapped.diff() > 0).all()
    assert mapped.max() < 6
