"""One file of an OME-TIFF set, as an image by itself. Each file's XML tells of the whole set."""

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

Plane = tuple[int, ...]  # Its place along the axes that `_order` gives.


def own_share(xml: str, name: str, page_count: int) -> str | None:
    """The document, narrowed to the planes in the file `name`. None if it has no others."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:  # The pages are still worth reading.
        return None

    def is_own(data: Element) -> bool:
        file = data.find("{*}UUID")
        if file is None:
            return True
        return file.text == root.get("UUID") if root.get("UUID") else file.get("FileName") == name

    owned = list(map(is_own, root.iterfind("{*}Image/{*}Pixels/{*}TiffData")))
    if all(owned) or not any(owned):
        return None
    for image in root.findall("{*}Image"):
        [pixels] = image.findall("{*}Pixels")
        own = filter(is_own, pixels.findall("{*}TiffData"))
        if pages := dict(pair for data in own for pair in _pages(pixels, data, page_count)):
            _narrow(pixels, pages)
        else:
            root.remove(image)
    ElementTree.register_namespace("", root.tag[1 : root.tag.find("}")])
    return ElementTree.tostring(root).decode()


def _order(pixels: Element) -> str:
    """Z, C and T, from the slowest to the fastest."""
    return pixels.attrib["DimensionOrder"][:1:-1]


def _samples(pixels: Element) -> int:
    channel = pixels.find("{*}Channel")
    return 1 if channel is None else int(channel.get("SamplesPerPixel", 1))


def _pages(pixels: Element, data: Element, page_count: int) -> Iterator[tuple[Plane, int]]:
    """The planes of one TiffData element, each with the number of its page."""
    order = _order(pixels)
    shape = [int(pixels.attrib[f"Size{a}"]) // (_samples(pixels) if a == "C" else 1) for a in order]
    first = np.ravel_multi_index([int(data.get(f"First{axis}", 0)) for axis in order], shape)
    for at in range(int(data.get("PlaneCount", 1 if "IFD" in data.attrib else page_count))):
        yield tuple(map(int, np.unravel_index(first + at, shape))), int(data.get("IFD", 0)) + at


def _narrow(pixels: Element, pages: dict[Plane, int]) -> None:
    order, tag = _order(pixels), pixels.tag.replace("Pixels", "TiffData")
    kept = {axis: sorted({plane[at] for plane in pages}) for at, axis in enumerate(order)}
    samples = _samples(pixels)

    def renumbered(prefix: str, plane: Plane) -> dict[str, str]:
        return {prefix + a: str(kept[a].index(n)) for a, n in zip(order, plane, strict=True)}

    children = [each for c, each in enumerate(pixels.findall("{*}Channel")) if c in kept["C"]]
    for plane, page in pages.items():
        children.append(Element(tag, renumbered("First", plane), IFD=str(page), PlaneCount="1"))
    for about in pixels.findall("{*}Plane"):
        if (plane := tuple(int(about.attrib[f"The{axis}"]) for axis in order)) in pages:
            about.attrib |= renumbered("The", plane)
            children.append(about)
    pixels[:] = children
    for axis, places in kept.items():
        pixels.set(f"Size{axis}", str(len(places) * (samples if axis == "C" else 1)))
