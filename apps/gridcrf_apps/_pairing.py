"""Matching images with their masks by name."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gridcrf_apps._batch import image_files

_MASK_WORDS = "mask|label|gt|seg|segmentation|annotation"
_IMAGE_WORDS = "image|img"


def _affix(words: str) -> re.Pattern[str]:
    return re.compile(rf"^({words})s?([-_. ]|(?=\d))|[-_. ]({words})s?$")


_MASK_AFFIX, _ANY_AFFIX = _affix(_MASK_WORDS), _affix(f"{_MASK_WORDS}|{_IMAGE_WORDS}")


class Pairing(NamedTuple):
    """The (image, mask) pairs, and a sentence about each file that is in none."""

    pairs: list[tuple[Path, Path]]
    problems: list[str]


def pair_files(images: Path, masks: Path) -> Pairing:
    """Pair two files, or the files of two folders, or those of one folder that holds both.

    Names match whatever their case and format, and failing that without a word such as ``_mask``.
    """
    for path in images, masks:
        path.stat()
    if not images.is_dir() and not masks.is_dir():
        return Pairing([(images, masks)], [])
    left, right = (image_files(path) if path.is_dir() else [path] for path in (images, masks))
    if images.samefile(masks):
        right = [path for path in left if _MASK_AFFIX.search(path.stem.casefold())]
        left = sorted(set(left) - set(right))

    pairs, problems = [], []
    for loosely in False, True:
        groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate((left, right)):
            for path in paths:
                groups[_key(path, loosely)][side].append(path)
        left, right = [], []
        for these, those in groups.values():
            if not (these and those):
                left += these
                right += those
            elif len(these) == len(those) == 1:
                pairs.append((these[0], those[0]))
            else:
                problems.append(f"{', '.join(map(str, these + those))} cannot be paired one to one")
    problems += [f"{path} has no mask" for path in left]
    problems += [f"{path} has no image" for path in right]
    return Pairing(sorted(pairs), problems)


def _key(path: Path, loosely: bool) -> str:
    name = path.stem.casefold()
    if not loosely:
        return name
    # The mask of photo.jpg is often photo.jpg.png.
    return re.sub(r"\.(jpe?g|png|tiff?)$", "", _ANY_AFFIX.sub("", name))
