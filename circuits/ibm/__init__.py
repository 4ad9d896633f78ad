"""IBM Quantum hardware: tiling, costs, and submissions that survive any interruption."""
