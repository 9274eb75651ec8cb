"""What pixels of like colour, further off, say about a pixel's class.

The voters are a regular sample of the image. They settle their own classes by mean field in a
`DenseCRF`, and every pixel then reads their beliefs through that model's filter. Nothing here
depends on the number of axes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.threads import parallel_map
from gridcrf._models.dense import DenseCRF, Kernel
from gridcrf._models.dense.layout import Span, runs
from gridcrf._models.dense.permutohedral import Permutohedral
from gridcrf._regions import Region, Shape
from gridcrf._segment.planes import Planes
from gridcrf.solvers._solve import solve

Coordinates = list[NDArray[np.int64]]  # Along each axis, in the whole image.

_ROUNDS = 3
_VOTERS_IN_A_REACH = 5
_REACHES_IN_A_HALO = 3
_UNSEEN = 0.05  # A colour that no voter has votes for all classes alike.
_SMALLEST_CLASS = 0.05
_PIXELS_AT_ONCE = 8000


class Voting(NamedTuple):
    """The settings of the vote."""

    reach: tuple[float, ...]  # The Gaussian's width in pixels, along each axis, ...
    bandwidth: float  # ... and in colour.
    weight: float  # The cost of a class that gets no votes.
    attraction: float  # The weight between voters who look alike, ...
    repulsion: float  # ... and between any who are near, lest a large class swallow a thin one.
    balance: float  # With 0 a larger class has more votes, and with 1 all have about as many.

    @property
    def halo(self) -> Shape:
        """Voters further off than this make no difference to speak of."""
        return tuple(math.ceil(_REACHES_IN_A_HALO * reach) for reach in self.reach)

    def sample(self, origin: Shape, shape: Shape) -> Region:
        """The voters in a part of the image. They are the same however the image is cut up."""
        strides = (max(1, round(reach / _VOTERS_IN_A_REACH)) for reach in self.reach)
        return tuple(
            slice(min((stride // 2 - at) % stride, length - 1), None, stride)
            for stride, at, length in zip(strides, origin, shape, strict=True)
        )

    def features(self, where: Coordinates, colours: Planes) -> NDArray[np.float64]:
        """Planes of place and colour, in widths of the Gaussian.

        Places count from the corner of the whole image, so that all parts share one lattice.
        """
        features = np.empty((len(where) + len(colours), *colours.shape[1:]))
        for plane, places, reach in zip(features, np.ix_(*where), self.reach, strict=False):
            plane[...] = places / reach
        np.divide(colours, self.bandwidth, out=features[len(where) :])
        return features


class Voters(NamedTuple):
    voting: Voting
    where: Coordinates
    colours: Planes
    costs: Planes

    def costs_at(self, where: Coordinates, colours: Planes) -> Planes:
        """A cost for each class at some pixels, which is less for a larger share of the vote."""
        looks, beliefs = self._around(where)._settle()
        ballots = looks.spread(beliefs)
        costs = np.empty((len(self.costs), *colours.shape[1:]), np.float32)

        def tally(run: Span) -> None:
            band = (slice(*run), *[slice(None)] * (len(where) - 1))
            votes = costs[:, *band]
            looks.slice_at(
                ballots, self.voting.features(cropped(where, band), colours[:, *band]), votes
            )
            votes += _UNSEEN
            votes *= -self.voting.weight / votes.sum(axis=0)

        parallel_map(tally, runs(len(where[0]), max(1, _PIXELS_AT_ONCE // colours[0, 0].size)))
        return costs

    def _settle(self) -> tuple[Permutohedral, NDArray[np.float32]]:
        """The filter by place and colour, and (..., K) beliefs, weighted to balance the classes."""
        voting = self.voting
        features = voting.features(self.where, self.colours)
        places = features[: len(self.where)]
        crf = DenseCRF(
            np.moveaxis(self.costs, 0, -1),
            [
                Kernel(voting.attraction, math.inf, np.moveaxis(features, 0, -1), contrast=1),
                Kernel(-voting.repulsion, math.inf, np.moveaxis(places, 0, -1), contrast=1),
            ],
        )
        beliefs = np.asarray(solve(crf, "mean-field", _ROUNDS, tol=0).marginals, np.float32)
        (looks, nearness), sizes = crf._filters, np.empty_like(self.costs)
        nearness.slice_at(nearness.spread(beliefs), places, sizes)
        sizes /= sizes.sum(axis=0)
        beliefs *= np.moveaxis((sizes + _SMALLEST_CLASS) ** -voting.balance, 0, -1)
        return looks, beliefs

    def _around(self, where: Coordinates) -> "Voters":
        window = tuple(
            slice(*own.searchsorted([theirs[0] - halo, theirs[-1] + halo + 1]))
            for own, theirs, halo in zip(self.where, where, self.voting.halo, strict=True)
        )
        return Voters(
            self.voting,
            cropped(self.where, window),
            self.colours[:, *window],
            self.costs[:, *window],
        )


def cropped(where: Coordinates, window: Region) -> Coordinates:
    return [places[span] for places, span in zip(where, window, strict=True)]
