"""Quantum models. Each is a scikit-learn estimator that runs on any backend."""
