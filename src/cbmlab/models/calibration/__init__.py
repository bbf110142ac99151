"""Concept probabilities, decision thresholds and outliers."""
