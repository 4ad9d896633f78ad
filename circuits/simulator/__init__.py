"""The fast simulator: Qiskit circuit → gates → program → compiled kernels → torch."""
