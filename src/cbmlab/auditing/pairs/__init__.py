"""Edited pairs as the test of a concept."""
