"""Repair: choosing images for an expert, and correcting a model with the answers."""
