"""OME-XML: what it says of an image, and a document that is true of a new file."""

import math
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from gridcrf.io._image import Image
from gridcrf.io._transform import Transform, from_sizes
from gridcrf.io._units import in_seconds, unit_name

DTYPES = ("bool", "int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")

_TYPES = {"bool": "bit", "float32": "float", "float64": "double"}
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'
_DEFAULT_UNIT = "µm"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

Part = tuple[Image, Mapping[str, int]]  # With the length of each axis, in the pages' order.


def xml_safe(text: str) -> str:
    """Replace the control codes that no XML document may hold."""
    return _NOT_IN_XML.sub("\ufffd", text)


def pixels_element(xml: str, image: int) -> ElementTree.Element:
    return _all_pixels(ElementTree.fromstring(xml))[image]


def read_transform(pixels: ElementTree.Element) -> Transform | None:
    """The origin is the first plane's position on the stage, if that is in a unit of length."""

    def length(owner: ElementTree.Element, name: str, unit: str | None) -> tuple[float, str | None]:
        return float(owner.get(name, 0)), owner.get(f"{name}Unit", unit)

    sizes = {axis: length(pixels, f"PhysicalSize{axis}", _DEFAULT_UNIT) for axis in "XYZ"}
    plane = pixels.find("{*}Plane")
    origin = {} if plane is None else {a: length(plane, f"Position{a}", None) for a in "XYZ"}
    return from_sizes(sizes, {axis: at for axis, at in origin.items() if unit_name(at[1])})


def channel_names(pixels: ElementTree.Element) -> tuple[str, ...]:
    return tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))


def channel_colours(pixels: ElementTree.Element) -> tuple[tuple[int, ...], ...]:
    """Each is red, green, blue and alpha, packed into a signed integer."""
    packed = [channel.get("Color") for channel in pixels.findall("{*}Channel")]
    return tuple(tuple((int(n or 0) % 2**32).to_bytes(4)[:3]) for n in packed if all(packed))


def time_step(pixels: ElementTree.Element) -> float | None:
    """The stated interval, or else the typical one between the planes' time stamps."""
    if "TimeIncrement" in pixels.attrib:
        return in_seconds(
            float(pixels.attrib["TimeIncrement"]), pixels.get("TimeIncrementUnit", "s")
        )
    planes = [plane for plane in pixels.findall("{*}Plane") if "DeltaT" in plane.attrib]
    stamps = {plane.get("TheT"): float(plane.attrib["DeltaT"]) for plane in reversed(planes)}
    if len(stamps) < 2:
        return None
    return in_seconds(np.median(np.diff(sorted(stamps.values()))), planes[0].get("DeltaTUnit", "s"))


def white(pixels: ElementTree.Element) -> int | None:
    """Only fewer bits than the dtype has tell anything: writers fill in the dtype's by default."""
    bits = int(pixels.get("SignificantBits", 0))
    return 2**bits - 1 if pixels.get("Type") == "uint16" and 8 <= bits < 16 else None


def holds(sizes: Mapping[str, int], dtype: np.dtype[Any]) -> bool:
    return set(sizes) <= set("TZCYXS") and dtype.name in DTYPES


def rewritten(xml: str, parts: Sequence[Part]) -> str:
    """For a file that holds every plane of the document's images itself, in order."""
    root, first_page = ElementTree.fromstring(xml), 0
    namespace = root.tag[: root.tag.find("}") + 1]
    root.set("UUID", uuid.uuid4().urn)
    for pixels, (image, sizes) in zip(_all_pixels(root), parts, strict=True):
        dtype, samples = image.array.dtype.name, sizes.get("S", 1)
        if pixels.get("Type") != _TYPES.get(dtype, dtype):
            pixels.attrib.pop("SignificantBits", None)
        pixels.attrib |= {"Type": _TYPES.get(dtype, dtype), "BigEndian": "false"}
        pixels.attrib |= {key: str(value) for key, value in _physical(image.transform).items()}
        pixels.set("SizeC", str(sizes.get("C", 1) * samples))
        channels = pixels.findall("{*}Channel")
        for channel in channels:
            channel.set("SamplesPerPixel", str(samples))
        for old in pixels.findall("{*}TiffData"):
            pixels.remove(old)
        pages = {"IFD": str(first_page), "PlaneCount": str(_page_count(sizes))}
        pixels.insert(len(channels), ElementTree.Element(f"{namespace}TiffData", pages))
        first_page += _page_count(sizes)
    ElementTree.register_namespace("", namespace[1:-1])
    return _DECLARATION + ElementTree.tostring(root).decode()


def described(parts: Sequence[Part]) -> str:
    """A new document, for images that had none or have other planes now."""
    document = tifffile.OmeXml(Creator="gridcrf")
    for image, sizes in parts:
        said, metadata = _physical(image.transform), image.metadata
        if metadata.time_step:
            said |= {"TimeIncrement": metadata.time_step, "TimeIncrementUnit": "s"}
        if len(metadata.channel_names) == sizes.get("C", 1) and any(metadata.channel_names):
            said["Channel"] = {"Name": list(map(xml_safe, metadata.channel_names))}
        if len(metadata.channel_colours) == sizes.get("C", 1):
            packed = [int.from_bytes([*rgb, 255], signed=True) for rgb in metadata.channel_colours]
            said["Channel"] = said.get("Channel", {}) | {"Color": packed}
        if image.transform and image.transform.origin and unit_name(image.unit):
            said["Plane"] = _positions(image.transform, sizes)
        axes, samples = "".join(sizes), sizes.get("S", 1)
        planes, together = (samples, 1) if axes.endswith("SYX") else (1, samples)
        stored = _page_count(sizes), planes, 1, sizes["Y"], sizes["X"], together
        document.addimage(image.array.dtype, tuple(sizes.values()), stored, axes=axes, **said)
    return document.tostring(declaration=True).encode("ascii", "xmlcharrefreplace").decode()


def _all_pixels(root: ElementTree.Element) -> list[ElementTree.Element]:
    return root.findall("{*}Image/{*}Pixels")


def _page_count(sizes: Mapping[str, int]) -> int:
    return math.prod(length for axis, length in sizes.items() if axis not in "YXS")


def _unit(transform: Transform) -> str:
    return str(transform.unit).removeprefix("US survey ") if unit_name(transform.unit) else "pixel"


def _physical(transform: Transform | None) -> dict[str, Any]:
    if transform is None or transform.unit == "degree":
        return {}
    sizes = {a: size for a, size in transform.sizes.items() if a != "Z" or transform.has_depth}
    return {
        f"PhysicalSize{axis}{key}": value
        for axis, size in sizes.items()
        for key, value in [("", size), ("Unit", _unit(transform))]
    }


def _positions(transform: Transform, sizes: Mapping[str, int]) -> dict[str, list[Any]]:
    """The position of each plane's first pixel."""
    paged = {axis: length for axis, length in sizes.items() if axis not in "YXS"}
    planes = [dict(zip(paged, index, strict=True)) for index in np.ndindex(*paged.values())]
    said: dict[str, list[Any]] = {}
    for axis, start in transform.origin.items():
        said[f"Position{axis}"] = [start + at.get(axis, 0) * transform.sizes[axis] for at in planes]
        said[f"Position{axis}Unit"] = [_unit(transform)] * len(planes)
    return said
