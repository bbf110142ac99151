"""Concept bottleneck models: shared parts, and each method as a short recipe over them."""
