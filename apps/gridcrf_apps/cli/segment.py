"""``gridcrf segment``."""

import re
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from gridcrf.io._names import CUTOUT_SUFFIXES, MASK_SUFFIXES, is_folder, stem_of
from gridcrf.io._options import Reading
from gridcrf_apps._outputs import check_distinct, check_output
from gridcrf_apps._samples import sample_path
from gridcrf_apps._terminal import note, report
from gridcrf_apps.cli import _options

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
    help="Strokes, in an image of the same size. One class alone means: this, and the rest.",
)
@click.option(
    "--unknown",
    metavar="VALUE",
    help="The number or colour of unmarked pixels in --scribbles, such as 255. Then 0 is a class.",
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
    help="The mask to write. By default NAME_mask.png, in the current folder. For a folder of "
    "photos, the folder for their results.",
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
@click.option("--hard", is_flag=True, help="Give the cut-out a hard edge, and not a soft one.")
@click.option(
    "--assist",
    metavar="MODEL",
    help="sam2, or another such network's name or folder: it knows objects, so a click will do.",
)
@click.option("--everywhere", is_flag=True, help="Label all that looks like the strokes.")
@click.option(
    "--save-model",
    type=_options.PATH,
    metavar="MODEL",
    help="With --everywhere: also save what was learned as a .npz, for `gridcrf predict`.",
)
@_options.objects
@click.option("--window", is_flag=True, help="Open the window, to go on from --scribbles or --box.")
@_options.strength
@_options.solver
@_options.seed
@_options.overwrite
@_options.reading
def segment(
    image: Path | None,
    scribbles: Path | None,
    box: Numbers | None,
    output: Path | None,
    cutout: Path | None,
    keep: Numbers | None,
    unknown: str | None,
    hard: bool,
    everywhere: bool,
    save_model: Path | None,
    objects: Path | None,
    split: bool,
    background: int | None,
    window: bool,
    overwrite: bool,
    reading: Reading,
    **settings: Any,
) -> None:
    """Cut objects out of an image, from a few strokes or a box.

    With neither --scribbles nor --box, a window opens to paint in, and IMAGE may be a folder of
    photos. With no IMAGE, a bundled sample is used.

    \b
      gridcrf segment photo.jpg
      gridcrf segment photos/ -o cutouts/
      gridcrf segment photo.jpg --scribbles strokes.png -o mask.png
      gridcrf segment photo.jpg --box 40,60,400,500 -o mask.png --cutout object.png
      gridcrf segment cells.tif --scribbles two.png --everywhere --split --objects cells.csv
    """
    from gridcrf_apps.cli._inputs import mask_suffix, open_image
    from gridcrf_apps.cli._labelling import Counting, check_mask_fits

    if scribbles and box:
        raise click.UsageError("pass --scribbles or --box, not both")
    window, counting = window or not (scribbles or box), Counting(objects, split, background)
    if (keep or hard) and not (cutout or window):
        raise click.UsageError("--keep and --hard go with --cutout")
    if unknown is not None and (window or not scribbles):
        raise click.UsageError("--unknown goes with --scribbles, and no window")
    if save_model and box:
        raise click.UsageError("--save-model goes with --scribbles or the window, and no --box")
    if save_model and not everywhere:
        raise click.UsageError("--save-model goes with --everywhere")
    if everywhere and (box or settings["assist"]):
        raise click.UsageError("--box and --assist find single objects, so leave out --everywhere")
    if counting and window:
        raise click.UsageError("--objects and --split go with --scribbles or --box, and no window")
    if window and reading != Reading():
        raise click.UsageError(
            "the window shows one picture: for a stack, pass --scribbles, or paint in napari"
        )
    # Only the flags that were given replace the settings in a file of strokes.
    source, default = click.get_current_context().get_parameter_source, ParameterSource.DEFAULT
    settings = {name: value for name, value in settings.items() if source(name) != default}
    settings["scope"] = "everywhere" if everywhere else None
    image = image or sample_path("coffee.png")
    if is_folder(image) and (scribbles or box or cutout or save_model):
        raise click.UsageError(
            f"{image} is a folder: --scribbles, --box, --cutout and --save-model are for one image"
        )
    if window:
        from gridcrf_apps._gui.window.launch import open_window

        open_window(
            image,
            scribbles=scribbles,
            box=box,
            output=output,
            cutout=cutout,
            model=save_model,
            keep=keep,
            settings=settings,
            overwrite=overwrite,
            soft=not hard,
        )
        return

    mask = output or Path(f"{stem_of(image)}_mask{mask_suffix(image, '.png')}")
    for path, suffixes in (mask, MASK_SUFFIXES), (cutout, CUTOUT_SUFFIXES), (save_model, [".npz"]):
        if path:
            check_output(path, suffixes, overwrite=overwrite)
    counting.check(overwrite)
    check_distinct([mask, cutout, objects, save_model], [image, scribbles])

    from gridcrf.io import check_fits
    from gridcrf_apps._cutouts import write_cutout
    from gridcrf_apps.cli._segmenting import segment_picture

    picture = open_image(image, reading)
    check_mask_fits(mask, picture)
    if cutout:
        check_fits(cutout, [picture])
    found, first = segment_picture(picture, scribbles, box, unknown, settings, save_model)
    classes, keep = found.classes.tolist(), keep or (first,)
    if not set(keep) <= set(classes):
        raise ValueError(f"--keep must name some of the classes {', '.join(map(str, classes))}")
    with counting.writing_table():
        report(f"{counting.write_mask(image, mask, found)}, {len(classes)} classes")
    if cutout:
        for line in write_cutout(cutout, picture, found.labels, keep, soft=not hard):
            note(line)
        report(f"{cutout}: the cut-out of class {', '.join(map(str, keep))}")
