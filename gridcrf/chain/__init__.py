"""Sequence labelling: the lattice with one row.

`forward_backward` and `viterbi` take costs. The estimators learn those costs from data; they load
on first use, so that inference alone does not wait for scikit-learn.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from gridcrf._engine.chain import Posterior
from gridcrf.chain._inference import BestPath, forward_backward, viterbi

if _TYPE_CHECKING:
    from gridcrf.chain._base import Ranking
    from gridcrf.chain._crf import ChainCRF
    from gridcrf.chain._hmm import HMM
    from gridcrf.chain._memm import MEMM

__all__ = [
    "HMM",
    "MEMM",
    "BestPath",
    "ChainCRF",
    "Posterior",
    "Ranking",
    "forward_backward",
    "viterbi",
]
_HOMES = {"ChainCRF": "_crf", "HMM": "_hmm", "MEMM": "_memm", "Ranking": "_base"}


def __dir__() -> list[str]:
    return __all__


if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
