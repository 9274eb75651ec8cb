"""Files of strokes: a plain label image, with their order and the settings in its metadata.

The metadata is JSON, in a PNG's text chunk "gridcrf" or a TIFF's description, and docs/window.md
describes it. Files from before it existed may name a box in their EXIF description.
"""

import json
import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from gridcrf import io
from gridcrf.support import atomic_write
from gridcrf_apps._gui.painter import arguments
from gridcrf_apps._gui.painter.annotation import Annotation, Array, narrowed
from gridcrf_apps._gui.painter.palette import Colours, colour_table
from gridcrf_apps._gui.painter.settings import DEFAULT_NETWORK, Settings

STROKE_SUFFIXES = ".png", ".tif", ".tiff"
_KEY = "gridcrf"
_FORMAT = 1
_EXIF_BOX = re.compile(r"gridcrf box (\d+),(\d+),(\d+),(\d+)")


class SavedStrokes(NamedTuple):
    """What a file of strokes holds. One from another program has no `settings`."""

    annotation: Annotation
    colours: Colours
    settings: Settings | None = None
    keep: frozenset[int] | None = None


def write_strokes(path: Path, saved: SavedStrokes) -> list[str]:
    """Write a PNG or a TIFF. Return a note on each setting that a file cannot hold."""
    data = encode_png(saved) if path.suffix.lower() == ".png" else _encode_tiff(saved)
    with atomic_write(path) as file:
        file.write(data)
    settings = saved.settings or Settings()
    return [
        f"{path}: it does not hold your own {name}, so pass that again when you reopen it."
        for name, value in _storable(settings)._asdict().items()
        if value is None and getattr(settings, name) is not None
    ]


def encode_png(saved: SavedStrokes) -> bytes:
    """A palette image, or 16-bit greys if a class is above 255."""
    if saved.annotation.scribbles.ndim != 2:
        raise ValueError("a PNG cannot hold the strokes of a volume: write a .tif")
    image = Image.fromarray(narrowed(saved.annotation.scribbles))
    if image.mode == "L":
        image.putpalette(colour_table(saved.colours, 255)[:, :3].tobytes())
    text, stream = PngInfo(), BytesIO()
    text.add_text(_KEY, _to_json(saved))  # Uncompressed: Pillow refuses to inflate long text.
    image.save(stream, "PNG", pnginfo=text)
    return stream.getvalue()


def read_saved_strokes(path: Path, image: io.Image | None = None) -> SavedStrokes:
    """Read any file of strokes. Without gridcrf's metadata, they are all taken at once."""
    found, text = io.read_strokes(path, image), _metadata(path)
    colours = {label: colour for label, colour in found.colours.items() if label}
    scribbles = arguments.as_scribbles(found.labels, found.labels.shape)
    if not text.startswith(f'{{"{_KEY}":'):
        sides = _EXIF_BOX.search(text)
        box = arguments.as_box(sides and list(map(int, sides.groups())), scribbles.shape)
        return SavedStrokes(Annotation.at_once(scribbles, box), colours)
    try:
        return _restored(json.loads(text), scribbles, colours)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{path}: cannot read the order and the settings of its strokes: {error}"
        ) from error


def holds_strokes(path: Path) -> bool:
    """Whether gridcrf wrote this file as strokes."""
    return _metadata(path).startswith(f'{{"{_KEY}":')


def _encode_tiff(saved: SavedStrokes) -> bytes:
    stream = BytesIO()
    options: dict[str, Any] = {"photometric": "minisblack", "compression": "zlib", "metadata": None}
    tifffile.imwrite(stream, saved.annotation.scribbles, description=_to_json(saved), **options)
    return stream.getvalue()


def _metadata(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in STROKE_SUFFIXES:
        return ""
    try:
        if suffix != ".png":
            with tifffile.TiffFile(path) as tiff:
                return tiff.pages.first.description
        with PngImageFile(path) as png:
            return str(png.text.get(_KEY) or png.getexif().get(ExifTags.Base.ImageDescription, ""))
    except (SyntaxError, tifffile.TiffFileError):  # Another format under that name.
        return ""


def _to_json(saved: SavedStrokes) -> str:
    contents = {
        _KEY: _FORMAT,
        "shape": saved.annotation.scribbles.shape,
        "box": saved.annotation.box,
        "settings": _storable(saved.settings or Settings())._asdict(),
        "keep": None if saved.keep is None else sorted(saved.keep),
        "order": _to_runs(saved.annotation.order),
    }
    return json.dumps(contents, separators=(",", ":"), default=np.generic.item)


def _storable(settings: Settings) -> Settings:
    """A file names no network but the default one, so that opening it downloads no other."""
    return settings._replace(
        solver=settings.solver if isinstance(settings.solver, str) else None,
        assist=DEFAULT_NETWORK if settings.assist == DEFAULT_NETWORK else None,
    )


def _restored(contents: Mapping[str, Any], scribbles: Array, colours: Colours) -> SavedStrokes:
    if contents[_KEY] != _FORMAT:
        raise ValueError("a later release of gridcrf wrote them")
    settings = _storable(Settings(**contents["settings"]))
    arguments.check_settings(settings)
    if tuple(contents["shape"]) == scribbles.shape:
        order = _from_runs(contents["order"], scribbles.shape) * (scribbles > 0)
        annotation = Annotation(
            scribbles, order, arguments.as_box(contents["box"], scribbles.shape)
        )
    else:  # Another program has resized the image.
        annotation = Annotation.at_once(scribbles)
    return SavedStrokes(annotation, colours, settings, arguments.as_keep(contents["keep"]))


def _to_runs(array: Array) -> list[int]:
    """Run-length encode, row by row: a value and a length for each run."""
    flat = array.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    lengths = np.diff(starts, append=flat.size)
    return list(np.column_stack([flat[starts], lengths]).ravel().tolist())


def _from_runs(runs: list[int], shape: tuple[int, ...]) -> Array:
    values, lengths = np.array(runs, np.uint32).reshape(-1, 2).T
    if lengths.sum() != np.prod(shape):
        raise ValueError("the order does not cover the image")
    return np.repeat(narrowed(values), lengths).reshape(shape)
