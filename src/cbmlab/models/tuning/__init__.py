"""Tuning a whole backbone on concept labels, and reading images with the result."""
