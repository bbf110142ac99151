"""Metrics from the literature, one to a module."""
