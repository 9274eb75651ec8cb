"""Matching images with their masks or references by name."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gridcrf import io
from gridcrf_apps._terminal import note


class Companion(NamedTuple):
    """What goes with an image, and the words that may tell the two files' names apart."""

    name: str
    words: str
    image_words: str


MASK = Companion("mask", "mask|label|gt|seg|segmentation|annotation", "image|img")
MAP = Companion(
    "map",
    f"{MASK.words}|prob|probabilitie|pred|prediction|logit|softmax|score|map",
    MASK.image_words,
)
REFERENCE = Companion("reference", "clean|mean|gt|truth|reference|ref", "noisy|noise|real")


class Pairing(NamedTuple):
    """The (image, companion) pairs, a sentence on each unpaired image, and spare companions."""

    pairs: list[tuple[Path, Path]]
    problems: list[str]
    spare: list[Path]


def pair_files(images: Path, masks: Path, companion: Companion = MASK) -> Pairing:
    """Pair two files, or the files of two folders, or those of one folder that holds both.

    Names match whatever their case and format, and failing that without a word such as ``_mask``.
    """
    for path in images, masks:
        path.stat()
    if not io.is_folder(images) and not io.is_folder(masks):
        return Pairing([(images, masks)], [], [])
    left, right = (
        io.list_images(path) if io.is_folder(path) else [path] for path in (images, masks)
    )
    return pair_names(left, right, companion)


def checked_pairs(
    images: Path, masks: Path, companion: Companion = MASK
) -> list[tuple[Path, Path]]:
    """`pair_files`, with a note on each file that is left out. There must be a pair."""
    pairs, problems, spare = pair_files(images, masks, companion)
    problems += [f"{path} has no image" for path in spare]
    if not pairs:
        raise ValueError(
            f"no image in {images} could be paired by name with a {companion.name} in {masks}: "
            + "; ".join(dict.fromkeys([problems[0], problems[-1]]))
        )
    for problem in problems:
        note(f"Left out: {problem}.")
    return pairs


def pair_names(left: list[Path], right: list[Path], companion: Companion) -> Pairing:
    """A file in both lists is a companion if its name says so, and otherwise an image."""
    both = {path.resolve() for path in left} & {path.resolve() for path in right}
    named = {path for path in both if _affix(companion.words).search(_key(path, None))}
    left = [path for path in left if path.resolve() not in named]
    right = [path for path in right if path.resolve() not in both - named]
    affix = _affix(f"{companion.words}|{companion.image_words}")
    pairs, problems = [], []
    for loosely in False, True:
        groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate((left, right)):
            for path in paths:
                groups[_key(path, affix if loosely else None)][side].append(path)
        left, right = [], []
        for these, those in groups.values():
            # nnU-Net saves a case's probabilities beside its mask, and they say more.
            archives = [path for path in those if path.suffix.lower() == ".npz"]
            if archives and len(archives) < len(those):
                those = archives if companion is MAP else sorted(set(those) - set(archives))
            if not (these and those):
                left += these
                right += those
            elif len(these) == len(those) == 1:
                pairs.append((these[0], those[0]))
            else:
                problems.append(f"{', '.join(map(str, these + those))} cannot be paired one to one")
    problems += [f"{path} has no {companion.name}" for path in left]
    return Pairing(sorted(pairs), problems, right)


def _affix(words: str) -> re.Pattern[str]:
    return re.compile(rf"^({words})s?([-_. ]|(?=\d))|[-_. ]({words})s?$")


def _key(path: Path, affix: re.Pattern[str] | None) -> str:
    name = io.split_name(path)[0].casefold().removesuffix(".ome")
    if affix is None:
        return name
    # The mask of photo.jpg is often photo.jpg.png. nnU-Net numbers an image's channel.
    return re.sub(r"\.(jpe?g|png|tiff?)$|_0000$", "", affix.sub("", name))
