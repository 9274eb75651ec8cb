"""``gridcrf refine``."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import click

from gridcrf_apps import _options
from gridcrf_apps._outputs import MASK_SUFFIXES, ZARR, check_distinct, check_output
from gridcrf_apps._terminal import note, report

_KEYWORDS = re.compile(r"\b(logits|channels_first|confidence|unknown)=(True)?")


@click.command()
@click.argument("image", type=_options.PATH)
@click.argument("probabilities", type=_options.PATH)
@click.option(
    "-o", "--output", required=True, type=_options.PATH, metavar="MASK", help="The mask to write."
)
@_options.strength
@_options.solver
@click.option("--logits", is_flag=True, help="The values are scores before the softmax or sigmoid.")
@click.option("--channels-first", is_flag=True, help="The array is (K, H, W), not (H, W, K).")
@click.option(
    "--as",
    "form",
    type=click.Choice(["mask", "probabilities"]),
    help="What the values are. By default, smooth greys are probabilities and flat ones classes.",
)
@click.option(
    "--confidence",
    type=_options.FiniteRange(0, 1, min_open=True, max_open=True),
    help="For a mask: how often its labels are right.",
)
@click.option(
    "--unknown",
    metavar="CLASS",
    help="For a mask: the number or colour (255, black, #ff8000) of unlabelled pixels.",
)
@click.option(
    "--save-probabilities",
    type=_options.PATH,
    metavar="FILE",
    help="Also write the refined (H, W, K) probabilities, as .npy or .tif.",
)
@_options.seed
@_options.scheduler
@_options.overwrite
def refine(
    image: Path,
    probabilities: Path,
    output: Path,
    form: Literal["mask", "probabilities"] | None,
    unknown: str | None,
    save_probabilities: Path | None,
    scheduler: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Snap a classifier's output to the edges of its image.

    PROBABILITIES is a .npy or TIFF file with a channel for each class, a grey picture of the
    object's probability, or a coarse mask. It may be smaller than IMAGE.

    \b
      gridcrf refine photo.jpg softmax.npy -o mask.png
      gridcrf refine photo.jpg rough.png -o mask.png --unknown black
    """
    from gridcrf._segment import refine as refine_arrays
    from gridcrf_apps import _files
    from gridcrf_apps._large import ONLY_IN_MEMORY, needs_chunks

    for_mask = form == "mask" or unknown is not None or settings["confidence"] is not None
    for_scores = form == "probabilities" or settings["logits"] or settings["channels_first"]
    if for_mask and for_scores:
        raise click.UsageError(
            "--confidence and --unknown go with a mask; --logits and --channels-first do not"
        )
    check_output(output, (*MASK_SUFFIXES, ZARR), overwrite=overwrite)
    if save_probabilities:
        check_output(save_probabilities, (".npy", ".tif", ".tiff"), overwrite=overwrite)
    check_distinct(output, save_probabilities)
    in_chunks = needs_chunks([image, probabilities], output, scheduler)
    if in_chunks and save_probabilities:
        raise click.UsageError(f"--save-probabilities {ONLY_IN_MEMORY}")

    form = "mask" if for_mask else "probabilities" if for_scores else None
    if in_chunks:
        from gridcrf_apps._chunked import open_prediction, refine_in_chunks

        prediction = open_prediction(probabilities, form, settings["channels_first"])
    else:
        prediction = _files.read_prediction(probabilities, form)
    if isinstance(prediction, _files.Mask):
        values, colours, understood = prediction.labels, prediction.colours, "a mask"
        settings["unknown"] = None if unknown is None else prediction.class_named(unknown)
    else:
        values, colours, settings["unknown"] = prediction, {}, None
        understood = "logits" if settings["logits"] else "probabilities"
    if in_chunks:
        with _advice_as_flags(probabilities):
            refine_in_chunks(image, values, colours, output, settings, scheduler)
        return

    picture = _files.read_image(image)
    with _advice_as_flags(probabilities):
        result = refine_arrays(values, picture.pixels, **settings)
    notes = _files.write_mask(output, result.labels, colours)
    if save_probabilities:
        notes += _files.write_image(save_probabilities, _files.Picture(result.probabilities))
    for line in notes:
        note(line)
    height, width = picture.shape
    report(f"{output}: {width}x{height}, {len(result.classes)} classes, from {understood}")


@contextmanager
def _advice_as_flags(probabilities: Path) -> Iterator[None]:
    """Turn the library's advice, such as ``logits=True``, into flags."""
    try:
        yield
    except ValueError as error:
        message = _KEYWORDS.sub(lambda found: f"--{found[1].replace('_', '-')} ", str(error))
        raise ValueError(f"{probabilities}: {message.replace('  ', ' ')}") from error
