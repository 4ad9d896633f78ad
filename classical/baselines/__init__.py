"""Classical models. Each is a scikit-learn estimator."""
