"""Conditional random fields on the pixel lattice: one model, many solvers, and tasks built on them.

`__init__.pyi` lists the public names. Each loads on first use, so that importing the package does
not wait for Numba or scikit-learn.
"""

import lazy_loader as _lazy

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
