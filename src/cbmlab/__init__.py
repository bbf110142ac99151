"""Build Concept Bottleneck Models, audit their concepts, and repair them."""

import lazy_loader

from cbmlab.version import __version__ as __version__

# The names in __init__.pyi are imported on first use, so that `cbmlab --help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
