"""The models that commands know by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import qrmm
from qrmm.core.errors import InputError, choose, unknown_name

if TYPE_CHECKING:
    from qrmm.learning.estimators import Model


# A list holds choices. A pair is a range, logarithmic unless it starts at zero.
_SCALINGS = {"scaling": ["quantile", "log", "standard"]}
_KERNELS = {**_SCALINGS, "whiten": [False, True], "C": (0.1, 1e4)}
_DESCENT = {**_SCALINGS, "weight_decay": (1e-3, 1.0)}
_SPACES: dict[str, dict[str, Any]] = {
    "VariationalClassifier": {
        **_DESCENT,
        "learning_rate": (3e-3, 6e-2),
        "n_layers": (3, 10),
        "features_per_angle": (2, 24),
        "jitter": (0.0, 0.15),
    },
    "MLPClassifier": {
        **_DESCENT,
        "learning_rate": (1e-3, 3e-2),
        "hidden": [(64, 32), (128, 64), (256, 128), (128, 128, 64)],
        "activation": ["silu", "relu"],
        "dropout": (0.0, 0.4),
    },
    "BoostedTreesClassifier": {
        "learning_rate": (0.02, 0.2),
        "max_leaves": (7, 127),
        "min_leaf_events": (5, 200),
        "max_features": (0.1, 1.0),
        "l2": (0.01, 100.0),
    },
    "QuantumKernelClassifier": {**_KERNELS, "n_layers": (2, 8), "input_scale": (0.03, 0.5)},
    "SVMClassifier": _KERNELS,
    "LinearClassifier": {**_SCALINGS, "C": (1e-3, 1e3)},
}


@dataclass(frozen=True)
class ModelSpec:
    estimator: str  # a public name of qrmm
    description: str
    quantum: bool = False
    preset: Mapping[str, Any] = field(default_factory=dict)

    @property
    def space(self) -> dict[str, Any]:
        """What tuning may change. Only supervised models have any."""
        own = _SPACES.get(self.estimator, {})
        return {key: values for key, values in own.items() if key not in self.preset}

    @property
    def surrogate(self) -> str:
        """The classical RBF machine that stands in for a quantum model."""
        return "svm" if self.estimator in _SPACES else "ocsvm"

    @property
    def needs_mixture(self) -> bool:
        return self.estimator == "TopicDetector"


def _quantum(estimator: str, description: str, **preset: Any) -> ModelSpec:
    return ModelSpec(estimator, description, True, preset)


def _classical(estimator: str, description: str, **preset: Any) -> ModelSpec:
    return ModelSpec(estimator, description, False, preset)


MODELS = {
    "vqc": _quantum("VariationalClassifier", "variational classifier"),
    "qsvm": _quantum("QuantumKernelClassifier", "fidelity-kernel SVM"),
    "pqk": _quantum("QuantumKernelClassifier", "projected-kernel SVM", kernel="projected"),
    "mlp": _classical("MLPClassifier", "multilayer perceptron"),
    "bdt": _classical("BoostedTreesClassifier", "boosted trees"),
    "svm": _classical("SVMClassifier", "RBF SVM"),
    "linear": _classical("LinearClassifier", "logistic regression"),
    "qae": _quantum("QuantumAutoencoder", "quantum autoencoder"),
    "qocsvm": _quantum("QuantumOneClassSVM", "quantum one-class SVM"),
    "ae": _classical("Autoencoder", "autoencoder"),
    "vae": _classical("VariationalAutoencoder", "variational autoencoder"),
    "iforest": _classical("IsolationForest", "Isolation Forest"),
    "ocsvm": _classical("OneClassSVM", "RBF one-class SVM"),
    "mahalanobis": _classical("MahalanobisDetector", "Mahalanobis distance"),
    "btm": _classical("TopicDetector", "biterm topic model"),
    "lda": _classical("TopicDetector", "latent Dirichlet allocation", method="lda"),
    "prodlda": _classical("TopicDetector", "ProdLDA", method="prodlda"),
    "vqc-amplitude": _quantum(
        "VariationalClassifier", "amplitude-encoded VQC", encoding="amplitude"
    ),
    "vqc-sectors": _quantum("VariationalClassifier", "VQC with C46's sectors", encoding="sectors"),
    "vqc-hybrid": _quantum("VariationalClassifier", "VQC behind a dense layer", hybrid=True),
    "mlp-paper": _classical(
        "MLPClassifier", "the C46 paper's perceptron", activation="relu", scaling="standard"
    ),
    "vae-paper": _classical(
        "VariationalAutoencoder", "the C46 paper's VAE", scaling="standard", whiten=False
    ),
    "mlp-wide": _classical(
        "MLPClassifier",
        "the RMM classification paper's network",
        hidden=(200,),
        activation="sigmoid",
        dropout=0.0,
        weight_decay=0.0,
        scaling="none",
        patience=20,
    ),
}


def build_model(name: str, options: Mapping[str, Any], **common: Any) -> "Model":
    """`options` are the user's own for this model. Of `common`, it takes those that it has."""
    spec = choose("model", name, MODELS)
    model = getattr(qrmm, spec.estimator)(**spec.preset)
    known = model.get_params()
    for option in options.keys() - known.keys():
        raise InputError(unknown_name(f"{name} option", option, known))
    model.set_params(**{**{key: v for key, v in common.items() if key in known}, **options})
    model.check_parameters()
    return model
