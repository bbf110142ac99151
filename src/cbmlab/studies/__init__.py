"""Studies: data sets, methods, seeds and grids, from one file."""
