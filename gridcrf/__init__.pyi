from . import chain as chain
from . import io as io
from . import solvers as solvers
from ._denoise import Restoration as Restoration
from ._denoise import denoise as denoise
from ._denoise import restore as restore
from ._denoise.crops import denoise_crops as denoise_crops
from ._learn import Segmenter as Segmenter
from ._matte import matte as matte
from ._matte import unmix as unmix
from ._models.dense import DenseCRF as DenseCRF
from ._models.dense import Kernel as Kernel
from ._models.grid import GridCRF as GridCRF
from ._models.pairwise import Potts as Potts
from ._models.pairwise import TruncatedLinear as TruncatedLinear
from ._models.pairwise import TruncatedQuadratic as TruncatedQuadratic
from ._refine import refine as refine
from ._saved import load as load
from ._segment import Scene as Scene
from ._segment import Segmentation as Segmentation
from ._segment import segment as segment
from ._warmup import warmup as warmup
from .solvers._protocol import UnsupportedModelError as UnsupportedModelError
from .solvers._solve import Solution as Solution
from .solvers._solve import iterate as iterate
from .solvers._solve import solve as solve

__version__: str
