"""Comparisons: samples, splits, metrics and running the models."""
