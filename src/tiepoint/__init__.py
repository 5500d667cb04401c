"""Tie points between photographs, and the geometry that they prove.

The names of `__init__.pyi` load on first use, so importing the package costs almost nothing.
"""

# If pycolmap 4.2.1 is the first to load the system's zlib, any later compression corrupts the heap.
import zlib  # noqa: F401

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
