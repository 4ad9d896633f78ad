"""Rapidity-mass matrices, C46 and the classical baselines."""
