"""Which page of a stack a figure shows."""

import numpy as np

from gridcrf import io


def page_with_most_contrast(image: io.Image) -> tuple[int, ...]:
    """Its index along the image's leading axes."""

    def contrast(index: tuple[int, ...]) -> float:
        page = image.part(index)
        step = max(page.plane_shape) // 128 + 1
        sample, absent = page.array[::step, ::step], page.nodata_values()
        values = sample if absent is None else sample[~absent[::step, ::step]]
        values = values[np.isfinite(values)].astype(np.float64)
        return float(values.std()) if values.size else 0.0

    return max(np.ndindex(image.grid[:-2]), key=contrast) if image.leading else ()


def page_name(image: io.Image, index: tuple[int, ...]) -> str:
    """For a title: nothing, or a comma and which page this is."""
    nouns = ({"Z": "slice", "T": "time point"}.get(axis, "page") for axis in image.leading)
    return "".join(f", {noun} {at + 1}" for noun, at in zip(nouns, index, strict=True))
