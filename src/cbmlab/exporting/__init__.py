"""A model as ONNX, to be used without cbmlab."""
