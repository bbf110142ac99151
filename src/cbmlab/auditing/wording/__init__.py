"""Findings and figures put into sentences, last of all."""
