"""The ``gridcrf`` command, and the scores, figures and samples that it shares with Python users.

`__init__.pyi` lists the public names. Each loads on first use, so that ``gridcrf --help`` does not
wait for NumPy and matplotlib.
"""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
