"""Support vector machines with the Gaussian (RBF) kernel."""

from qrmm.learning.kernel_machines import KernelClassifier, KernelDetector
from qrmm.learning.parameters import estimator


@estimator
class SVMClassifier(KernelClassifier):
    """The classical partner of the quantum kernels: the same solver and the same tuning."""


@estimator
class OneClassSVM(KernelDetector):
    """The classical partner of the quantum one-class SVM."""
