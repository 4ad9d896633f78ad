from .simulator.api import Simulator as Simulator
from .fidelity_kernel import FidelityKernel as FidelityKernel
from .torch_layer import CircuitLayer as CircuitLayer
