"""Figures and pages, drawn from plain tables and arrays."""
