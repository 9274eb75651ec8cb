"""A classifier on a pretrained network's features. Its coarse map is what the refiner then gets."""

from typing import NamedTuple

import numpy as np

from gridcrf._checks import ArgumentError
from gridcrf._image.blur import Plane
from gridcrf._learn.inputs import Array
from gridcrf._learn.unary import Unary
from gridcrf._pretrained.dino import Dino


class Probe(NamedTuple):
    unary: Unary
    signature: Array  # of the network that it was fitted to

    def map_of(self, image: Array, network: str) -> Array:
        """(h, w, K) probabilities."""
        dino = Dino(network)
        signature = dino.signature
        if signature.shape != self.signature.shape or not np.allclose(signature, self.signature):
            raise ArgumentError(
                "features", f"must name the network that was fitted to, got {network}"
            )
        return probabilities_of(self.unary, dino.patches(image))


def probabilities_of(unary: Unary, patches: Plane) -> Array:
    """(F, h, w) to (h, w, K)."""
    return np.moveaxis(np.exp(unary.log_probabilities(list(patches.astype(np.float32)))), 0, -1)
