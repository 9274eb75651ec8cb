"""Rectangles of an image: tiles, and the surroundings that a tile is solved with."""

from itertools import pairwise, product

Region = tuple[slice, ...]
Shape = tuple[int, ...]


def whole(shape: Shape, origin: Shape = (0, 0)) -> Region:
    return tuple(slice(start, start + length) for start, length in zip(origin, shape, strict=True))


def shape_of(region: Region) -> Shape:
    return tuple(span.stop - span.start for span in region)


def tiles(region: Region, longest: int) -> list[Region]:
    """Cut `region` into the fewest equal tiles that have no side over `longest`."""

    def cuts(start: int, length: int) -> list[slice]:
        count = -(-length // longest)
        return [
            slice(*ends) for ends in pairwise(start + length * i // count for i in range(count + 1))
        ]

    return list(product(*(cuts(span.start, span.stop - span.start) for span in region)))


def squares(region: Region, side: int) -> list[Region]:
    """Cut `region` at the multiples of `side`."""

    def cuts(span: slice) -> list[slice]:
        inside = range(span.start - span.start % side + side, span.stop, side)
        return [slice(*ends) for ends in pairwise([span.start, *inside, span.stop])]

    return list(product(*map(cuts, region)))


def grown(region: Region, margin: int, limits: Region) -> Region:
    """`region` and as much of a margin as lies within `limits`."""
    return tuple(
        slice(max(span.start - margin, limit.start), min(span.stop + margin, limit.stop))
        for span, limit in zip(region, limits, strict=True)
    )


def within(outer: Region, region: Region) -> Region:
    """Where `region` lies in an array that holds `outer`."""
    return tuple(
        slice(span.start - around.start, span.stop - around.start)
        for span, around in zip(region, outer, strict=True)
    )
