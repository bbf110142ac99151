"""Concept labels from vision-language models."""
