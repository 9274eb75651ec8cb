"""Sequence labelling: the lattice with one row.

`forward_backward` and `viterbi` take costs, and the estimators learn those costs from data.
`__init__.pyi` lists the names. Each loads on first use, so that inference alone does not wait for
scikit-learn.
"""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
