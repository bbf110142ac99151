"""Pretrained networks, the hardware that they run on, and the cache of their outputs."""
