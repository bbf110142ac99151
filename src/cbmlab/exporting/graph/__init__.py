"""A model's forward pass as torch operations on one input, from which the ONNX graph is traced.

cbmlab computes these steps in NumPy, which cannot be traced. Each function names the one that it
mirrors, and every export is checked against those.
"""
