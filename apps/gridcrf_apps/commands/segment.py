"""``gridcrf segment``."""

import re
from pathlib import Path
from typing import Any

import click

from gridcrf_apps import _options
from gridcrf_apps._outputs import CUTOUT_SUFFIXES, MASK_SUFFIXES, check_distinct, check_output
from gridcrf_apps._samples import sample_path
from gridcrf_apps._terminal import note, report

Numbers = tuple[int, ...]


def _numbers(_context: click.Context, option: click.Parameter, text: str | None) -> Numbers | None:
    if text is None:
        return None
    if not re.fullmatch(r" *-?\d{1,9} *(, *-?\d{1,9} *)*", text):
        raise click.BadParameter(f"{text!r} is not whole numbers, as in {option.metavar}.")
    return tuple(map(int, text.split(",")))


def _box(context: click.Context, option: click.Parameter, text: str | None) -> Numbers | None:
    box = _numbers(context, option, text)
    if box and (len(box) != 4 or box[0] >= box[2] or box[1] >= box[3]):
        raise click.BadParameter(
            f"{text!r} is not top,left,bottom,right with top < bottom and left < right."
        )
    return box


@click.command()
@click.argument("image", required=False, type=_options.PATH)
@click.option(
    "--scribbles",
    type=_options.PATH,
    metavar="FILE",
    help="Strokes of two or more classes, in an image of the same size.",
)
@click.option(
    "--box",
    callback=_box,
    metavar="T,L,B,R",
    help="The top, left, bottom and right of a box around the object, in pixels.",
)
@click.option(
    "-o",
    "--output",
    type=_options.PATH,
    metavar="MASK",
    help="The mask to write. By default NAME_mask.png, in the current folder.",
)
@click.option(
    "--cutout",
    type=_options.PATH,
    metavar="FILE",
    help="Also write the object on a transparent background.",
)
@click.option(
    "--keep",
    callback=_numbers,
    metavar="A,B",
    help="The classes in the cut-out. By default, the lowest stroked class or the box's object.",
)
@click.option("--window", is_flag=True, help="Open the window, to go on from --scribbles or --box.")
@_options.strength
@_options.solver
@_options.seed
@_options.overwrite
def segment(
    image: Path | None,
    scribbles: Path | None,
    box: Numbers | None,
    output: Path | None,
    cutout: Path | None,
    keep: Numbers | None,
    window: bool,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Cut objects out of an image, from a few strokes or a box.

    With neither --scribbles nor --box, a window opens to paint in. With no IMAGE, a bundled sample
    is used.

    \b
      gridcrf segment photo.jpg
      gridcrf segment photo.jpg --scribbles strokes.png -o mask.png
      gridcrf segment photo.jpg --box 40,60,400,500 -o mask.png --cutout object.png
    """
    if scribbles and box:
        raise click.UsageError("pass --scribbles or --box, not both")
    window = window or not (scribbles or box)
    if keep and not (cutout or window):
        raise click.UsageError("--keep goes with --cutout")
    image = image or sample_path("coffee.png")
    mask = output or Path(f"{image.stem}_mask.png")
    # The window asks before it replaces a file.
    check_output(mask, MASK_SUFFIXES, overwrite=overwrite or window)
    if cutout:
        check_output(cutout, CUTOUT_SUFFIXES, overwrite=overwrite or window)
    check_distinct(mask, cutout)
    if not window:
        _segment_file(image, scribbles, box, mask, cutout, keep, settings)
        return

    from gridcrf_apps._painting.painter import Painter
    from gridcrf_apps._window.files import Files
    from gridcrf_apps._window.launch import open_window

    painter = Painter(image, scribbles, box=box, **settings)
    stem = mask.stem.removesuffix("_mask")
    suffix = ".png" if painter._picture.channels in (1, 3) else ".tif"
    cutout = cutout or mask.parent / f"{stem}_cutout{suffix}"
    files = Files(mask, cutout, mask.parent / f"{stem}_strokes.png")
    check_distinct(*files)
    painter.keep = keep
    open_window(painter, image.name, files, overwrite)


def _segment_file(
    image: Path,
    scribbles: Path | None,
    box: Numbers | None,
    mask: Path,
    cutout: Path | None,
    keep: Numbers | None,
    settings: dict[str, Any],
) -> None:
    import gridcrf
    from gridcrf_apps._files import check_fits, read_image
    from gridcrf_apps._painting.results import write_results
    from gridcrf_apps._painting.stroke_files import read_marks

    picture, strokes = read_image(image), None
    if cutout:
        check_fits(cutout, [picture])
    if scribbles:
        strokes, box = read_marks(scribbles, picture.shape)
    try:
        result = gridcrf.segment(
            picture.pixels, strokes.labels if strokes else None, box=box, **settings
        )
    except ValueError as error:
        message = str(error)
        blamed = message.startswith("scribbles ")
        raise ValueError(
            f"{scribbles}{message.removeprefix('scribbles')}" if blamed else message
        ) from error

    classes = result.classes.tolist()
    keep = keep or (classes[0] if strokes else 1,)
    if not set(keep) <= set(classes):
        raise ValueError(f"--keep must name some of the classes {', '.join(map(str, classes))}")
    colours = strokes.colours if strokes else {}
    for line in write_results(picture, result.labels, colours, keep, mask, cutout):
        note(line)
    height, width = picture.shape
    report(f"{mask}: {width}x{height}, {len(classes)} classes")
    if cutout:
        report(f"{cutout}: the cut-out of class {', '.join(map(str, keep))}")
