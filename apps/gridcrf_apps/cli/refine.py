"""``gridcrf refine``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gridcrf import io
from gridcrf_apps._outputs import check_distinct
from gridcrf_apps._terminal import note
from gridcrf_apps.cli import _counting, _cutting, _options
from gridcrf_apps.cli._batch import plan_jobs, run_jobs, with_extra
from gridcrf_apps.cli._pairing import MAP, MASK, checked_pairs, pair_names


def _strength(context: click.Context, option: click.Parameter, text: str) -> float | None:
    return None if text == "auto" else _options.FiniteRange(min=0).convert(text, option, context)


@click.command()
@click.argument("image", type=_options.PATH)
@click.argument("probabilities", type=_options.PATH)
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="The mask to write, or a folder for many."
)
@click.option(
    "--strength",
    default="1",
    callback=_strength,
    metavar="NUMBER",
    help="How far the image may overrule the classifier; 1 by default. auto chooses it by --truth.",
)
@click.option(
    "--truth",
    type=_options.PATH,
    metavar="MASKS",
    help="The true mask, or a folder of them: print each class's IoU before and after.",
)
@_options.solver
@click.option("--logits", is_flag=True, help="The values are scores before the softmax or sigmoid.")
@click.option(
    "--channels-first",
    is_flag=True,
    help="The array is (K, H, W). By default its shape and sums decide.",
)
@click.option(
    "--as",
    "form",
    type=click.Choice(["probabilities", "mask", "classes", "objects"]),
    help="What the values are: probabilities, or a mask, of classes or of numbered objects. By "
    "default, smooth greys are probabilities and flat ones a mask.",
)
@click.option(
    "--sigmoids/--softmax",
    default=None,
    help="Each channel is one class's own sigmoid, or all compete. By default their sum decides.",
)
@click.option(
    "--scale",
    type=_options.FiniteRange(min=0, min_open=True),
    help="The value that stands for a probability of 1, such as 100. By default, white.",
)
@click.option(
    "--fit",
    type=click.Choice(["stretch", "centre", "corner"]),
    help="How the map covers the image: stretched, or letterboxed as by YOLO (centre) or SAM "
    "(corner). By default the files' coordinates decide, or else the image's edges.",
)
@click.option(
    "--before-rotation",
    is_flag=True,
    help="The map was made from a photo's stored pixels, before its EXIF rotation.",
)
@click.option(
    "--confidence",
    type=_options.FiniteRange(0, 1, min_open=True, max_open=True),
    help="For a mask: how far to trust its labels against the image. By default 0.4.",
)
@click.option(
    "--unknown",
    metavar="CLASS",
    help="For a mask: the number or colour (255, black, #ff8000) of unlabelled pixels.",
)
@_options.save_probabilities
@_counting.options
@_cutting.options
@_options.format_name(
    io.suffixes("mask"), "The format of the masks in an output folder. By default png, for photos."
)
@_options.seed
@_options.scheduler
@_options.overwrite
@_options.resume
@_options.reading
def refine(
    image: Path,
    probabilities: Path,
    output: str,
    truth: Path | None,
    save_probabilities: Path | None,
    counting: _counting.Counting,
    cutting: _cutting.Cutting,
    format_name: str | None,
    scheduler: str | None,
    overwrite: bool,
    resume: bool,
    reading: _options.Reading,
    **settings: Any,
) -> None:
    """Snap a classifier's output to the edges of its image.

    PROBABILITIES is an array with a channel for each class, a grey picture of the object's
    probability, or a coarse mask. It may be smaller than IMAGE. Both may be folders, whose files
    are paired by name.

    \b
      gridcrf refine photo.jpg softmax.npy -o mask.png
      gridcrf refine photo.jpg rough.png -o mask.png --unknown black
      gridcrf refine photos/ maps/ -o masks/ --truth labels/ --strength auto
    """
    from gridcrf_apps.cli._inputs import opening
    from gridcrf_apps.cli._refining import FileRefiner, RefineOptions
    from gridcrf_apps.cli._scoring import IouScores, best_strength

    request = RefineOptions.of_flags(**settings)
    if request.settings["strength"] is None and truth is None:
        raise click.UsageError("--strength auto needs --truth")
    if resume and counting.split and truth:
        raise click.UsageError("--resume cannot score the masks of --split")
    counting.check(Path(output), overwrite, resume)
    maps = dict(checked_pairs(image, probabilities, MAP))
    scores = IouScores(_truths(list(maps), truth) if truth else {})
    jobs = plan_jobs(
        list(maps),
        output,
        io.suffixes("mask"),
        overwrite=overwrite,
        resume=resume,
        suffix_for=lambda source: io.default_suffix(source, mask=True),
        format_name=format_name,
        as_folder=io.is_folder(image),
    )
    jobs = with_extra(jobs, "probabilities", save_probabilities, io.suffixes("array"), ".npy")
    jobs = cutting.planned([replace(job, companions=(maps[job.source],)) for job in jobs])
    jobs = counting.planned(jobs)
    written = [*(path for job in jobs for path in job.outputs), *counting.outputs]
    check_distinct(written, [*maps, *scores.truths.values()])
    # One mask may be refined in its place.
    check_distinct(written[not (jobs[1:] or io.is_folder(probabilities)) :], maps.values())

    with opening(reading, scheduler) as files:
        refiner = FileRefiner(files, maps, request, counting, cutting, scores)
        if request.settings["strength"] is None:
            request.settings["strength"] = best_strength(refiner.problem, scores.truths)
        recipe = request, reading, counting.mask_settings, cutting.settings
        try:
            with counting.writing_tables():
                run_jobs(jobs, refiner.write, "Refining", recipe, refiner.keep if resume else None)
        finally:
            scores.report()


def _truths(images: list[Path], truth: Path) -> dict[Path, Path]:
    truth.stat()
    if not io.is_folder(truth) and len(images) == 1:
        return {images[0]: truth}
    pairs, problems, _ = pair_names(
        images, io.list_images(truth) if io.is_folder(truth) else [truth], MASK
    )
    if not pairs:
        raise ValueError(f"no mask in {truth} has the name of an image, so none can be scored")
    for problem in problems:
        note(f"Not scored: {problem}.")
    return dict(pairs)
