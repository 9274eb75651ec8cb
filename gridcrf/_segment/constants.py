"""The tuned constants. `training/segmentation.py` searches for them."""

from typing import NamedTuple


class SegmentConstants(NamedTuple):
    """The perceptrons' features depend on the first group, so a change to it needs new weights."""

    whitening: float = 0.7  # Of the colour transform, from 0 to 1.
    texture: float = 0.8  # The scale of the texture feature, beside colour.
    bandwidth: float = 0.14  # Of the colour models, in standard deviations of the image.
    unseen: float = 0.015  # The likelihood ratio of a colour that a class has never had.
    colour: float = 0.6  # In a first cut, the weight of the colour cost.
    distance: float = 2.2  # In that cut, the weight of the log geodesic distance.
    smoothness: float = 10.0  # In that cut and with a box, the Potts cost between cells.
    floor: float = 0.02  # The share of the cells' Potts cost that even the strongest edge keeps.
    step_length: float = 0.04  # What a geodesic path pays for each cell.
    step_mismatch: float = 0.6  # What it pays for a cell that is unlike its class.
    step_change: float = 5.0  # What it pays for a change in its class's probability.
    step_contrast: float = 0.1  # What it pays for crossing an edge.
    # With a box.
    box_colour: float = 1.0  # The weight of the colour cost.
    box_pull: float = 3.3  # The first round's weight of the log distance from the background.
    box_fade: float = 0.15  # The share of that weight that is left in the last round.
    box_depth: float = 0.4  # The share of the deepest distances at which the object begins.
    box_step_change: float = 50.0  # `step_change`, for paths from the background.
    box_border: float = 0.4  # Paths start on the border too, where background is this probable.
    box_stroke_reach: float = 5.0  # The distance up to which a stroke corrects a box.
    box_island: float = 0.1  # `island`, with a box.
    # With strokes.
    learned: float = 2.0  # The weight of the perceptrons' costs.
    learned_smoothness: float = 2.0  # The Potts cost beside them.
    favour: float = 0.2  # How far the costs make up for a class being small, up to 1.
    caution: float = -0.5  # The log odds that a correction needs to move a cell.
    island: float = 1.0  # A part with no stroke must pass this share of its class's largest.
    # On the pixels.
    carry: float = 0.4  # The weight of the cells' margins.
    cap: float = 5.0  # The largest margin that counts.
    fine_colour: float = 0.5  # The weight of the global colour models.
    fine_local: float = 3.0  # The weight of the local colour models.
    fine_smoothness: float = 8.0  # The Potts cost.
    fine_floor: float = 0.1  # Its floor. With less, glints leave holes in an object.
    patch: float = 0.05  # The share of the Potts terms in a margin.
    temperature: float = 2.0  # Turns margins into probabilities.


SEGMENT = SegmentConstants()
# A volume has more surface for its size, and most of it lies far from any stroke. It takes no box.
SEGMENT_VOLUME = SEGMENT._replace(
    texture=1.4,
    bandwidth=0.056,
    unseen=0.019,
    colour=0.49,
    distance=7.4,
    step_length=1.8,
    step_mismatch=0.035,
    step_change=24.0,
    step_contrast=0.53,
    smoothness=5.9,
    floor=0.0023,
    carry=1.1,
    cap=11.0,
    learned_smoothness=0.7,
    favour=0.45,
    fine_colour=0.1,
    fine_local=0.6,
    fine_smoothness=2.0,
    fine_floor=0.11,
    patch=0.092,
    temperature=2.0,
)
# A network knows the outline to within a pixel or two, and colours must not lead far from it.
SEGMENT_ASSISTED = SEGMENT._replace(
    island=0.005, carry=1.0, cap=10.0, fine_colour=0.0, fine_local=1.0, fine_smoothness=1.0
)
