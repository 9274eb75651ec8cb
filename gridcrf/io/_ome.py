"""OME-XML: what it says of an image, and the same document made true of a new file."""

import math
import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import tifffile

from gridcrf.io._axes import Spacing, full_name
from gridcrf.io._picture import Picture

_TYPES = {"bool": "bit", "float32": "float", "float64": "double"}
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'
_DEFAULT_UNIT = "µm"

Part = tuple[Picture, Mapping[str, int]]  # With the length of each axis, in the pages' order.


def voxel_size(xml: str, image: int) -> Spacing:
    said = _pixels(ElementTree.fromstring(xml))[image].attrib
    names = {axis: f"PhysicalSize{axis}" for axis in "ZYX"}
    return Spacing.of(
        {
            axis: (float(said.get(name, 0)), said.get(f"{name}Unit", _DEFAULT_UNIT))
            for axis, name in names.items()
        }
    )


def channel_names(xml: str, image: int) -> tuple[str, ...]:
    channels = _pixels(ElementTree.fromstring(xml))[image].findall("{*}Channel")
    return tuple(channel.get("Name", "") for channel in channels)


def holds(axes: str) -> bool:
    return set(axes) <= set("TZCYXS")


def rewritten(xml: str, parts: Sequence[Part]) -> str:
    """For a file that holds every plane of the document's images itself, in order."""
    root, first_page = ElementTree.fromstring(xml), 0
    namespace = root.tag[: root.tag.find("}") + 1]
    root.set("UUID", uuid.uuid4().urn)
    for pixels, (picture, sizes) in zip(_pixels(root), parts, strict=True):
        dtype, samples = picture.pixels.dtype.name, sizes.get("S", 1)
        if pixels.get("Type") != _TYPES.get(dtype, dtype):
            pixels.attrib.pop("SignificantBits", None)
        pixels.attrib |= {"Type": _TYPES.get(dtype, dtype), "BigEndian": "false"}
        pixels.attrib |= {key: str(value) for key, value in _physical(picture.spacing).items()}
        pixels.set("SizeC", str(sizes.get("C", 1) * samples))
        channels = pixels.findall("{*}Channel")
        for channel in channels:
            channel.set("SamplesPerPixel", str(samples))
        for old in pixels.findall("{*}TiffData"):
            pixels.remove(old)
        count = math.prod(n for axis, n in sizes.items() if axis not in "YXS")
        pages = {"IFD": str(first_page), "PlaneCount": str(count)}
        pixels.insert(len(channels), ElementTree.Element(f"{namespace}TiffData", pages))
        first_page += count
    ElementTree.register_namespace("", namespace[1:-1])
    return _DECLARATION + ElementTree.tostring(root).decode()


def described(parts: Sequence[Part], source: tuple[str, int] | None) -> str:
    """A new document. The pace of a time series comes from the `source`."""
    said = _pixels(ElementTree.fromstring(source[0]))[source[1]].attrib if source else {}
    document = tifffile.OmeXml(Creator="gridcrf")
    for picture, sizes in parts:
        metadata = _physical(picture.spacing)
        metadata |= {key: said[key] for key in said if key.startswith("TimeIncrement")}
        if len(picture.channel_names) == sizes.get("C"):
            metadata["Channel"] = {"Name": list(picture.channel_names)}
        axes, samples = "".join(sizes), sizes.get("S", 1)
        planes, together = (samples, 1) if axes.endswith("SYX") else (1, samples)
        pages = math.prod(n for axis, n in sizes.items() if axis not in "YXS")
        stored = pages, planes, 1, sizes["Y"], sizes["X"], together
        document.addimage(
            picture.pixels.dtype, tuple(sizes.values()), stored, axes=axes, **metadata
        )
    return document.tostring(declaration=True).encode("ascii", "xmlcharrefreplace").decode()


def _pixels(root: ElementTree.Element) -> list[ElementTree.Element]:
    return root.findall("{*}Image/{*}Pixels")


def _physical(spacing: Spacing) -> dict[str, Any]:
    unit = spacing.unit if full_name(spacing.unit) else "pixel"
    return {
        f"PhysicalSize{axis}{key}": value
        for axis, size in spacing.sizes.items()
        for key, value in [("", size), ("Unit", unit)]
    }
