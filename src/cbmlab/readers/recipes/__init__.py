"""Recipes: reshaping a published table, and drafting how."""
