"""Which concepts there are, and their true values."""
