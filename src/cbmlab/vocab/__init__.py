"""Concept lists from a language model."""
