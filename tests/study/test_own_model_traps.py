"""Ways in which a user's model could be misread, weakened or left stale without a word."""

import importlib
import sys

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import z_feature_map
from qiskit.quantum_info import Operator
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import qrmm
from qrmm.circuits.user_circuits import read_circuit, user_circuit
from qrmm.learning.adapters import as_model
from qrmm.study.analyse import bootstrap
from qrmm.study.fit.fingerprint import fingerprint
from qrmm.study.plan import registry


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(bootstrap, "REPLICATES", 300)
    monkeypatch.chdir(tmp_path)
    known = dict(registry.MODELS)
    yield
    registry.MODELS.clear()
    registry.MODELS.update(known)


def shifted(n=400, columns=3):
    rng = np.random.default_rng(0)
    return {"background": rng.normal(size=(n, columns)), "signal": rng.normal(1, 1, (n, columns))}


def test_a_gate_in_an_openqasm_file_takes_its_arguments_in_their_declared_order(tmp_path):
    path = tmp_path / "gate.qasm"
    path.write_text(
        'OPENQASM 3.0; include "stdgates.inc"; input float a; input float b;'
        "gate enc(x, unused, w) q { ry(x) q; x q; rz(2 * w) q; } qubit[1] q; enc(a, 0, b) q[0];"
    )
    expected = QuantumCircuit(1)
    expected.ry(0.3, 0)
    expected.x(0)
    expected.rz(2.2, 0)
    assert Operator(read_circuit(path).assign_parameters([0.3, 1.1])).equiv(expected)


def test_a_gate_that_qiskit_exported_with_eleven_arguments_keeps_them(tmp_path):
    gate = QuantumCircuit(1)
    for number, angle in enumerate(ParameterVector("x", 11)):
        (gate.rx if number % 2 else gate.ry)(angle, 0)
    circuit = QuantumCircuit(1).compose(gate.to_gate())
    (tmp_path / "long.qasm").write_text(qasm3.dumps(circuit))
    own, values = user_circuit(tmp_path / "long.qasm", "x", None, 11, None), np.arange(11) / 3
    assert Operator(own.circuit.assign_parameters(values @ own.wiring())).equiv(
        circuit.assign_parameters(values)
    )


def test_references_run_behind_the_steps_of_a_winning_pipeline():
    background, signal = np.random.default_rng(0).normal(size=(2, 1500, 60))
    signal[:, :2] *= 2.5
    two_columns = ColumnTransformer([("kept", "passthrough", [0, 1])])
    models = {"q": make_pipeline(two_columns, qrmm.QuantumOneClassSVM(n_qubits=2)), "c": "ocsvm"}
    run = qrmm.compare(background=background, signal=signal, models=models, test_fraction=0.5)
    assert "mahalanobis-on-inputs-of-q" in [result["model"] for result in run["results"]]
    assert "quantum side wins" not in run["verdicts"]["signal"]


@pytest.mark.parametrize(
    "source",
    [
        "import trap_package.inner\ndef f(X): return trap_package.inner.f(X)",
        "import trap_helper\ndef f(X): return trap_helper.f(X)",
        "def f(X):\n    from trap_package.inner import f\n    return f(X)",
    ],
)
def test_an_edit_in_a_module_that_the_users_code_imports_is_noticed(source, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trap_package").mkdir()
    (tmp_path / "trap_package/__init__.py").touch()
    (inner := tmp_path / "trap_package/inner.py").write_text("def f(X): return X")
    (tmp_path / "trap_helper.py").write_text("from trap_package.inner import f")
    (tmp_path / "trap_main.py").write_text(source)
    try:
        function = importlib.import_module("trap_main").f
        before = fingerprint(function)
        assert fingerprint(function) == before
        inner.write_text("def f(X): return 2 * X")
        assert fingerprint(function) != before
    finally:
        for name in [name for name in sys.modules if name.startswith("trap_")]:
            del sys.modules[name]


def test_the_values_of_a_series_count_towards_a_fingerprint():
    assert fingerprint(pd.Series([1, 2])) == fingerprint(pd.Series([1, 2]))
    assert fingerprint(pd.Series([1, 2])) != fingerprint(pd.Series([1, 3]))


def test_a_grid_search_gets_weights_and_no_copies_that_leak_between_its_folds():
    rng, X = np.random.default_rng(1), np.vstack(list(shifted(1200).values()))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [3, None]}, cv=folds)
    model = as_model(search).fit(X, np.repeat([0, 1], 1200), rng.lognormal(size=2400))
    assert model.estimator_.best_params_ == {"max_depth": 3}


def test_failed_trials_and_unseeded_weights_are_noted():
    class Bare(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.tensor([0.1, 0.5, -0.2]))

        def forward(self, X):
            return X @ self.w

    qrmm.register("rf", RandomForestClassifier(5), space={"max_depth": (2.0, 8.0)})
    qrmm.register("stumps", RandomForestClassifier(5), space={"max_depth": range(1, 3)})
    models = {"rf": "rf", "stumps": "stumps", "bare": Bare()}
    notes = " ".join(qrmm.compare(**shifted(), models=models, trials=3)["notes"])
    assert "2 of rf's 3 tuning trials failed" in notes and "of stumps's" not in notes
    assert "bare starts every seed from the given values of w," in notes


def test_a_kernel_that_calls_a_circuit_is_quantum():
    node = qml.QNode(lambda x: qml.probs(qml.RX(x, 0).wires), qml.device("default.qubit"))
    method = qrmm.circuits.FidelityKernel(feature_map=z_feature_map(2)).evaluate
    for kernel in (method, lambda A, B: node(A @ B.T)):
        model = as_model(SVC(kernel=kernel))
        assert model.is_quantum and model.controls()["unentangled"].impossible
    assert not as_model(SVC(kernel=lambda A, B: np.dot(A, B.T))).is_quantum


def test_what_a_circuit_measures_is_its_readout_or_its_trash():
    def function(inputs, weights):
        qml.AngleEmbedding(inputs, range(3))
        qml.BasicEntanglerLayers(weights, range(3))
        return qml.probs(wires=[1])

    readout = user_circuit(function, None, None, 3, (1, 3)).readout
    assert [operator.paulis.to_labels() for operator in readout] == [["IZI"]]
    model = qrmm.QuantumAutoencoder(circuit=function, weight_shape=(1, 3), max_epochs=1)
    assert model.fit(shifted()["background"]).trash_qubits_ == (1,)


def test_scores_for_pairs_of_classes_and_bare_labels_are_not_taken_for_class_scores():
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 3)) + 4 * np.eye(3)[y]
    assert as_model(SVC(decision_function_shape="ovo")).fit(X, y).score(X, y) > 0.95
    voters = as_model(VotingClassifier([("only", LogisticRegression())])).fit(X, y > 0)
    with pytest.raises(qrmm.InputError, match="gives only labels"):
        voters.signal_scores(X)
