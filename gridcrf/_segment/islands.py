"""Connected regions, and whether a stroke lies on them."""

import numpy as np
from scipy import ndimage

from gridcrf._image.planes import Mask
from gridcrf._labels.probabilities import Labels

_SPECK = 3e-4  # As a share of the image.


def joined_to(region: Mask, anchors: Mask) -> Mask:
    """The parts of `region` that hold an anchor."""
    parts, is_anchored = _parts(region, anchors)
    return is_anchored.take(parts)


def _parts(region: Mask, anchors: Mask) -> tuple[Labels, Mask]:
    """Numbered from 1, and whether each holds an anchor. Parts that meet at a corner are one."""
    parts, count = ndimage.label(region, np.ones((3,) * region.ndim))
    is_anchored = np.zeros(count + 1, np.bool_)
    is_anchored[parts[anchors & region]] = True
    return parts, is_anchored


def without_islands(labels: Labels, anchors: Mask, background: int, share: float) -> Labels:
    """Give a part with no anchor to its surroundings, unless it is over `share` of the largest.

    The `background` label shows through gaps in an object, so it only loses specks.
    """
    is_kept = np.ones(labels.shape, np.bool_)
    for label in range(labels.max() + 1):
        parts, stays = _parts(labels == label, anchors)
        if not stays[1:].all():
            sizes = np.bincount(parts.ravel())
            stays |= sizes > (
                _SPECK * labels.size if label == background else share * sizes[1:].max()
            )
            stays[0] = True
            is_kept &= stays.take(parts)
    if is_kept.all() or not is_kept.any():
        return labels
    labels = labels.copy()
    parts, _ = ndimage.label(~is_kept, np.ones((3,) * labels.ndim))
    for number, bounds in enumerate(ndimage.find_objects(parts), start=1):
        window = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in bounds)
        island = parts[window] == number
        rim = ndimage.maximum_filter(island, 3) & ~island
        labels[window][island] = np.bincount(labels[window][rim]).argmax()
    return labels
