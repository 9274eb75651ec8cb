"""A picture's georeference in files beside it: a world file, and GDAL's .aux.xml or a .prj."""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from gridcrf._atomic import atomic_write
from gridcrf.io._messages import explained, warn
from gridcrf.io._stored import Target
from gridcrf.io._transform import Transform, from_map_corner


def read_world_file(picture: Path) -> Transform | None:
    """The transform that the files beside `picture` give, if there are any."""
    affine, crs = None, None
    if (aux := _aux_path(picture)).is_file():
        with explained(aux):
            root = ElementTree.parse(aux)
            crs = root.findtext("SRS") or None
            if numbers := root.findtext("GeoTransform"):
                affine = np.array(numbers.split(","), float).reshape(2, 3)[:, [1, 2, 0]]
    world = next(filter(Path.is_file, _world_paths(picture)), None)
    if affine is None and world is not None:
        with explained(world):
            numbers = world.read_text("utf-8-sig").replace(",", ".")
            affine = np.array(numbers.split()[:6], float).reshape(3, 2).T
            affine[:, 2] -= affine[:, :2].sum(axis=1) / 2  # It places the first pixel's centre.
    if affine is None:
        return None
    projection = picture.with_suffix(".prj")
    with explained(aux if crs else projection):
        if crs is None and projection.is_file():
            crs = projection.read_text("utf-8-sig", "replace").strip() or None
        return from_map_corner(affine, None, crs)


def check_world_file(target: Target, transform: Transform | None) -> None:
    """Raise if writing the picture would replace a file beside it without leave."""
    for path in [] if target.overwrite else _contents(target.path, transform):
        if os.path.lexists(path):
            raise FileExistsError(f"{path} already exists; pass --overwrite to replace it")


def write_world_file(target: Target, transform: Transform | None) -> None:
    """Write the files for a map. Beside any other picture, warn of one that would misplace it."""
    contents = _contents(target.path, transform)
    for path, text in contents.items():
        with atomic_write(path, overwrite=target.overwrite) as stream:
            stream.write(text.encode())
    if not contents and (stale := next(filter(Path.is_file, _world_paths(target.path)), None)):
        warn(target.path, f"it is no map, but programs will place it by {stale}")


def _contents(picture: Path, transform: Transform | None) -> dict[Path, str]:
    if transform is None or transform.space != "map":
        return {}
    numbers = transform.matrix[:2, [0, 1, 3]].T.ravel().tolist()
    contents = {_world_paths(picture)[0]: "".join(f"{number!r}\n" for number in numbers)}
    if transform.crs is not None or _aux_path(picture).exists():
        root = ElementTree.Element("PAMDataset")
        ElementTree.SubElement(root, "SRS").text = transform.crs
        contents[_aux_path(picture)] = ElementTree.tostring(root, "unicode")
    return contents


def _world_paths(picture: Path) -> list[Path]:
    """Such as .pgw, .pngw and .wld for a PNG, in either case."""
    letters = picture.suffix[1:].lower()
    endings = [f"{letters[:1]}{letters[-1:]}w", f"{letters}w", "wld"]
    return [picture.with_suffix(f".{ending}") for ending in [*endings, *map(str.upper, endings)]]


def _aux_path(picture: Path) -> Path:
    return picture.with_name(f"{picture.name}.aux.xml")
