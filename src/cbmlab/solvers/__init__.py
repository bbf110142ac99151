"""Numeric kernels. They know nothing of concepts, and each is tested against scikit-learn."""
