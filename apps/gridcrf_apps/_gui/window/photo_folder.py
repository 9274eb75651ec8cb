"""The photos of a folder, without the window's own results, and where each one's results go."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gridcrf import io
from gridcrf_apps._gui.painter.document import Document
from gridcrf_apps._gui.painter.settings import Settings
from gridcrf_apps._gui.window.files import Files, mask_suffix
from gridcrf_apps._outputs import check_distinct, check_folder

_RESULT = re.compile(r"(.+)_(?:mask|cutout|strokes|strokes_unsaved)(?:_\d+)?\.(?:png|tif)")


class OpenPhoto(NamedTuple):
    """A photo that is open."""

    photo: Path
    document: Document
    files: Files
    photo_folder: "PhotoFolder"


class PhotoFolder(NamedTuple):
    photos: tuple[Path, ...]
    results: Path

    @classmethod
    def of(cls, folder: Path, results: Path, chosen: Path | None = None) -> "PhotoFolder":
        """A file that was `chosen` is a photo, whatever its name."""
        photos = {chosen} if chosen else set()
        photos.update(_without_results(io.list_images(folder)))
        if not photos:
            raise ValueError(f"the folder {folder} holds only results of gridcrf, and no photos")
        return cls(tuple(sorted(photos, key=_in_counting_order)), results)

    def beyond(self, photo: Path, step: int) -> tuple[Path, ...]:
        """Those after `photo`, or with a `step` of -1 those before it, the nearest first."""
        photos = self.photos[::step]
        return photos[photos.index(photo) + 1 :]

    def open(self, photo: Path, settings: Settings) -> OpenPhoto:
        check_folder(self.results)
        document = Document(photo, **settings._asdict())
        stem = _stem(photo)
        if sum(_stem(other).casefold() == stem.casefold() for other in self.photos) > 1:
            stem = photo.name
        files = Files.named(self.results, stem, document.image, mask_suffix(photo))
        check_distinct(files, [photo])
        return OpenPhoto(photo, document, files, self)


def _stem(path: Path) -> str:
    return io.split_name(path)[0]


def _without_results(files: list[Path]) -> Iterator[Path]:
    """A result is named after a file beside it, or shares its stem with another result."""
    matches = {path: _RESULT.fullmatch(path.name.casefold()) for path in files}
    stems = Counter(match[1] for match in matches.values() if match)
    names = {name.casefold() for path in files for name in (path.name, _stem(path))}
    for path, match in matches.items():
        if not (match and (match[1] in names or stems[match[1]] > 1)):
            yield path


def _in_counting_order(path: Path) -> tuple[str, str]:
    """2.jpg comes before 10.jpg."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold()), path.name
