"""``gridcrf segment``."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from gridcrf import io
from gridcrf_apps._outputs import check_distinct, check_output
from gridcrf_apps._samples import sample_path
from gridcrf_apps._terminal import report
from gridcrf_apps.cli import _counting, _cutting, _options
from gridcrf_apps.cli._batch import Job

Numbers = tuple[int, ...]


def _box(context: click.Context, option: click.Parameter, text: str | None) -> Numbers | None:
    box = _options.whole_numbers(context, option, text)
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
    help="The mask to write. By default NAME_mask in the current folder, as .png for a photo. "
    "For a folder of photos, the folder for their results.",
)
@_cutting.options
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
@_counting.options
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
    cutting: _cutting.Cutting,
    unknown: str | None,
    everywhere: bool,
    save_model: Path | None,
    counting: _counting.Counting,
    window: bool,
    overwrite: bool,
    reading: _options.Reading,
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
    if scribbles and box:
        raise click.UsageError("pass --scribbles or --box, not both")
    window, cutout = window or not (scribbles or box), cutting.path
    if unknown is not None and (window or not scribbles):
        raise click.UsageError("--unknown goes with --scribbles, and no window")
    if save_model and box:
        raise click.UsageError("--save-model goes with --scribbles or the window, and no --box")
    if save_model and not everywhere:
        raise click.UsageError("--save-model goes with --everywhere")
    if everywhere and (box or settings["assist"]):
        raise click.UsageError("--box and --assist find single objects, so leave out --everywhere")
    if window and (counting or cutting.backdrop):
        flag = (
            "--objects, --split and the other flags that count go"
            if counting
            else "--backdrop goes"
        )
        raise click.UsageError(f"{flag} with --scribbles or --box, and no window")
    if window and reading != _options.Reading():
        raise click.UsageError(
            "the window shows one picture: for a stack, pass --scribbles, or paint in napari"
        )
    # Only the flags that were given replace the settings in a file of strokes.
    source, default = click.get_current_context().get_parameter_source, ParameterSource.DEFAULT
    settings = {name: value for name, value in settings.items() if source(name) != default}
    settings["scope"] = "everywhere" if everywhere else None
    image = image or sample_path("coffee.png")
    if io.is_folder(image) and (scribbles or box or cutout or save_model):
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
            keep=cutting.keep,
            settings=settings,
            overwrite=overwrite,
            soft=not cutting.is_hard,
        )
        return

    from gridcrf_apps.cli._labelling import check_outputs_fit
    from gridcrf_apps.cli._segmenting import saved_keep, segment_image

    mask = output or Path(f"{io.split_name(image)[0]}_mask{io.default_suffix(image, mask=True)}")
    counting.check(mask, overwrite)
    jobs = cutting.planned([Job(image, mask, io.suffixes("mask"), overwrite)])
    [job] = counting.planned(jobs, saves_model=bool(save_model))
    job.check()
    if save_model:
        check_output(save_model, [".npz"], overwrite=overwrite)
    check_distinct([*job.outputs, *counting.outputs, save_model], [image, scribbles])

    picture = io.read(image, **reading._asdict()).displayed()
    check_outputs_fit(job, picture)
    found = segment_image(
        job, picture, scribbles, box, unknown, settings, save_model, counting.background
    )
    if scribbles and cutout and not cutting.keep:
        cutting = cutting._replace(keep=saved_keep(scribbles, found))
    cutting.kept(job, found)
    with counting.writing_tables():
        report(f"{counting.write_mask(job, found)}, {len(found.classes)} classes")
    cutting.write(job, found)
