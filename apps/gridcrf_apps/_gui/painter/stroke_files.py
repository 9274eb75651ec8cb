"""Files of strokes. One that gridcrf writes also holds the box, as its EXIF description."""

import re
from collections.abc import Mapping
from pathlib import Path

from PIL import ExifTags, Image

from gridcrf.io import PALETTE, Mask, Picture, read_strokes, write_image
from gridcrf.io._palette import Colour
from gridcrf.io._reading import read_picture
from gridcrf_apps._gui.painter.marks import Marks
from gridcrf_apps._gui.painter.rendering import Box, colour_table

_BOX = re.compile(rb"gridcrf box (\d+),(\d+),(\d+),(\d+)")


def read_marks(path: Path, image: Picture) -> tuple[Mask, Box | None]:
    strokes = read_strokes(path, image)
    found = _BOX.search(read_picture(path).exif or b"")
    return strokes, (int(found[1]), int(found[2]), int(found[3]), int(found[4])) if found else None


def write_marks(path: Path, marks: Marks, colours: Mapping[int, Colour]) -> None:
    """Write a PNG: with a palette, or as 16-bit numbers if a class is above 255."""
    exif = Image.Exif()
    if marks.box:
        exif[ExifTags.Base.ImageDescription] = "gridcrf box " + ",".join(map(str, marks.box))
    pixels, palette = marks.strokes, None
    if pixels.max() < len(PALETTE):
        pixels, palette = pixels.astype("uint8"), colour_table(colours)[: len(PALETTE), :3]
    write_image(path, Picture(pixels, palette=palette, exif=exif.tobytes() if exif else None))
