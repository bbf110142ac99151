"""The locality test: whether each concept depends on its own region of the image."""
