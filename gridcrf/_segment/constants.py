"""The tuned constants. `training/segmentation.py` searches for them."""

from typing import NamedTuple


class SegmentConstants(NamedTuple):
    whitening: float = 0.7  # Of the colour space, from 0 to 1.
    texture: float = 0.8  # The scale of the texture feature, beside colour.
    bandwidth: float = 0.12  # Of the colour models, in standard deviations of the image.
    unseen: float = 0.015  # The likelihood ratio of a colour that a class has never had.
    colour: float = 0.6  # The weight of the colour cost.
    distance: float = 2.2  # The weight of the log geodesic distance.
    step_length: float = 0.04  # A path pays this for each cell, ...
    step_change: float = 5.0  # ... this for a change in its class's probability, ...
    step_contrast: float = 0.1  # ... and this for crossing an edge.
    box_distance: float = 0.3  # How far the boxed object seems, over how far the background does.
    smoothness: float = 10.0  # The Potts cost between cells.
    carry: float = 0.4
    cap: float = 5.0
    fine_colour: float = 0.5  # The weight of the colour cost of single pixels.
    fine_votes: float = 4.0  # The weight of the local colour models.
    fine_smoothness: float = 15.0  # The Potts cost between pixels.
    patch: float = 0.05  # The share of the Potts terms in a margin.
    temperature: float = 2.0  # Turns margins into probabilities.


class Blend(NamedTuple):
    """A setting of `refine` that follows the prediction."""

    usual: float  # For broad, smooth regions.
    thin: float  # A factor on it for thin regions, ...
    speckled: float  # ... and one for a prediction whose errors vary from pixel to pixel.


class RefineConstants(NamedTuple):
    whitening: float = 0.7
    bandwidth: float = 0.15
    floor: float = 0.01  # No class is less likely than this, whatever the classifier says.
    confidence: float = 0.7  # In a hard mask.
    reach: Blend = Blend(0.1, 2.0, 0.8)  # Of the local colour models, over the regions' breadth.
    votes: Blend = Blend(3.0, 0.3, 0.4)  # The weight of the local colour models.
    balance: Blend = Blend(0.4, 2.5, 1.5)  # Between large and small classes.
    smoothness: Blend = Blend(2.0, 0.3, 1.0)  # The Potts cost, ...
    edge_floor: Blend = Blend(0.04, 2.0, 2.0)  # ... and the share of it that any edge keeps.


SEGMENT = SegmentConstants()
REFINE = RefineConstants()
