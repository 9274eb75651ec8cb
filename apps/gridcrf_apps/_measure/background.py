"""Which class is no object, when the user has not said."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def usual_background(
    classes: Collection[int], labellings: Iterable[NDArray[Any]]
) -> tuple[int, ...] | None:
    """Class 0 if there is one, and else the class along most of the labellings' borders.

    It is None if no border has any of the `classes`. A crowded picture misleads this rule, so apply
    it once, to the pictures that a model learned from, and keep the answer.
    """
    if 0 in classes:
        return (0,)
    lengths = Counter[int]()
    for labels in labellings:
        for side in labels[..., [0, -1], :], labels[..., [0, -1]]:
            lengths.update(np.ma.compressed(side).tolist())
    commonest = [(int(kind),) for kind, _ in lengths.most_common() if kind in classes]
    return commonest[0] if commonest else None
