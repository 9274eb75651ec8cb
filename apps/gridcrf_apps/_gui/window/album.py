"""The photos of a folder, without the window's own results, and where each one's results go."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gridcrf.io._names import stem_of
from gridcrf_apps._gui.painter.painter import Painter
from gridcrf_apps._gui.window.files import Files
from gridcrf_apps._outputs import check_distinct, check_folder
from gridcrf_apps.cli._batch import image_files

_RESULT = re.compile(r"(.+)_(?:mask|cutout|strokes|strokes_unsaved)(?:_\d+)?\.(?:png|tif)")


class Page(NamedTuple):
    """A photo that is open."""

    photo: Path
    painter: Painter
    files: Files
    album: "Album"


class Album(NamedTuple):
    photos: tuple[Path, ...]
    results: Path

    @classmethod
    def of(cls, folder: Path, results: Path, chosen: Path | None = None) -> "Album":
        """A file that was `chosen` is a photo, whatever its name."""
        photos = {chosen} if chosen else set()
        photos.update(_without_results(image_files(folder)))
        if not photos:
            raise ValueError(f"the folder {folder} holds only results of gridcrf, and no photos")
        return cls(tuple(sorted(photos, key=_in_counting_order)), results)

    def beyond(self, photo: Path, step: int) -> tuple[Path, ...]:
        """Those after `photo`, or with a `step` of -1 those before it, the nearest first."""
        photos = self.photos[::step]
        return photos[photos.index(photo) + 1 :]

    def open(self, photo: Path, settings: Mapping[str, Any]) -> Page:
        check_folder(self.results)
        painter = Painter(photo, **settings)
        stem = stem_of(photo)
        if sum(stem_of(other).casefold() == stem.casefold() for other in self.photos) > 1:
            stem = photo.name
        picture = painter._picture
        suffix = ".tif" if picture.spacing.sizes or picture.is_map else ".png"
        files = Files.named(self.results, stem, picture, suffix)
        check_distinct(files, [photo])
        return Page(photo, painter, files, self)


def _without_results(files: list[Path]) -> Iterator[Path]:
    """A result is named after a file beside it, or shares its stem with another result."""
    matches = {path: _RESULT.fullmatch(path.name.casefold()) for path in files}
    stems = Counter(match[1] for match in matches.values() if match)
    names = {name.casefold() for path in files for name in (path.name, stem_of(path))}
    for path, match in matches.items():
        if not (match and (match[1] in names or stems[match[1]] > 1)):
            yield path


def _in_counting_order(path: Path) -> tuple[str, str]:
    """2.jpg comes before 10.jpg."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold()), path.name
