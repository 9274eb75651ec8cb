"""``gridcrf train``."""

from pathlib import Path
from typing import Any

import click

from gridcrf_apps._outputs import check_distinct, check_output
from gridcrf_apps.cli import _options
from gridcrf_apps.cli._pairing import checked_pairs


@click.command()
@click.argument("images", type=_options.PATH)
@click.argument("masks", type=_options.PATH)
@click.option(
    "-o", "--output", required=True, type=_options.PATH, metavar="MODEL", help="The .npz to write."
)
@click.option(
    "--ignore",
    metavar="CLASS",
    help="The number or colour (255, black, #ff8000) of unlabelled pixels. By default every "
    "value in the masks is a class.",
)
@click.option(
    "--hold-out",
    type=_options.FiniteRange(0, 1, max_open=True),
    default=0.2,
    show_default=True,
    help="The share of the images to hold back and score on. 0 skips the score.",
)
@click.option(
    "--refit/--no-refit",
    default=True,
    help="After scoring, fit again on all images (the default), or save the model that was scored.",
)
@click.option(
    "--features",
    type=click.Choice(["multiscale", "dinov2", "channels", "probabilities"]),
    default="multiscale",
    show_default=True,
    help="dinov2 is a pretrained network for photos. With channels or probabilities, IMAGES are "
    "arrays of your own features or of another model's output.",
)
@click.option(
    "--objective",
    type=click.Choice(["pseudo-likelihood", "likelihood"]),
    default="pseudo-likelihood",
    show_default=True,
    help="What the edge costs are fitted by.",
)
@click.option(
    "--balance",
    type=_options.FiniteRange(0, 1),
    default=0.5,
    show_default=True,
    help="At 0 a class counts as much as its area; at 1 all classes count equally.",
)
@click.option(
    "--max-samples",
    type=click.IntRange(min=1),
    default=100_000,
    show_default=True,
    metavar="N",
    help="How many pixels to learn from. Fewer is faster.",
)
@click.option(
    "--match-exposure/--no-match-exposure",
    default=None,
    help="Bring each image to the training images' brightness. By default it is done where it "
    "makes them more alike. Turn it off where values are absolute, as in CT.",
)
@_options.seed
@_options.overwrite
@_options.reading
def train(
    images: Path,
    masks: Path,
    output: Path,
    ignore: str | None,
    hold_out: float,
    refit: bool,
    overwrite: bool,
    reading: _options.Reading,
    **settings: Any,
) -> None:
    """Learn to segment from images and their masks.

    IMAGES and MASKS are folders whose files are paired by name: cat.jpg goes with cat.png or
    cat_mask.png. They may be one folder, or two files. They may hold stacks or volumes.

    \b
      gridcrf train photos/ masks/ -o model.npz
      gridcrf train slices/ strokes/ -o model.npz --ignore black
    """
    check_output(output, (".npz",), overwrite=overwrite)
    pairs = checked_pairs(images, masks)
    check_distinct([output], [path for pair in pairs for path in pair])

    from gridcrf_apps.cli._training import TrainingSet, train_and_save

    train_and_save(
        TrainingSet.read(pairs, ignore, reading), output, hold_out, refit, settings, overwrite
    )
