"""Read and write images, masks and predictions, as the commands do.

Nothing here prints or asks. How a file was understood is logged at level INFO, and what a format
had to drop at level WARNING, on the logger ``gridcrf.io``. `__init__.pyi` lists the public names.
"""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
