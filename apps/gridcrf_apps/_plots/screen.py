"""Which page of a stack a figure shows."""

import numpy as np

from gridcrf.io._picture import Picture


def telling_page(picture: Picture) -> tuple[int, ...]:
    """The index of the page that shows the most."""

    def contrast(index: tuple[int, ...]) -> float:
        page = picture.part(index)
        step = max(page.shape) // 128 + 1
        sample, absent = page.pixels[::step, ::step], page.absent()
        values = sample if absent is None else sample[~absent[::step, ::step]]
        values = values[np.isfinite(values)].astype(np.float64)
        return float(values.std()) if values.size else 0.0

    return max(np.ndindex(picture.grid[:-2]), key=contrast) if picture.leading else ()


def page_name(picture: Picture, index: tuple[int, ...]) -> str:
    """For a title: nothing, or a comma and which page this is."""
    nouns = ({"Z": "slice", "T": "time point"}.get(axis, "page") for axis in picture.leading)
    return "".join(f", {noun} {at + 1}" for noun, at in zip(nouns, index, strict=True))
