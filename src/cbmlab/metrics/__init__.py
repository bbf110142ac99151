"""The audit's metrics, one to a module: arrays in, a frozen result out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
