"""``gridcrf refine``."""

from pathlib import Path
from typing import Any

import click

from gridcrf.io._names import ARRAY_SUFFIXES, MASK_SUFFIXES, is_folder
from gridcrf.io._options import Reading
from gridcrf_apps._outputs import check_distinct, check_output
from gridcrf_apps._terminal import note, report
from gridcrf_apps.cli import _options
from gridcrf_apps.cli._batch import Job, check_format, image_files, plan_jobs, run_jobs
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
    help="Also write the refined (H, W, K) probabilities, such as .npy or .tif.",
)
@_options.objects
@_options.format_name(
    MASK_SUFFIXES, "The format of the masks in an output folder. By default png, for photos."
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
    form: Any,
    channels_first: bool,
    unknown: str | None,
    save_probabilities: Path | None,
    objects: Path | None,
    split: bool,
    background: int | None,
    format_name: str | None,
    scheduler: str | None,
    overwrite: bool,
    resume: bool,
    reading: Reading,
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
    from gridcrf.io import read_mask
    from gridcrf_apps.cli._inputs import ONLY_IN_MEMORY, loader_for, mask_suffix
    from gridcrf_apps.cli._labelling import (
        Counting,
        Labelling,
        check_mask_fits,
        write_probabilities,
    )
    from gridcrf_apps.cli._refining import Request, Scores, best_strength

    form = _form(form, unknown, channels_first, settings)
    if settings["strength"] is None and truth is None:
        raise click.UsageError("--strength auto needs --truth")
    if resume and split and truth:
        raise click.UsageError("--resume cannot score the masks of --split")
    is_batch = is_folder(image) or is_folder(probabilities)
    if save_probabilities:
        if is_batch:
            raise click.UsageError("--save-probabilities takes one input file")
        check_output(save_probabilities, ARRAY_SUFFIXES, overwrite=overwrite)
    counting = Counting(objects, split, background)
    counting.check(overwrite, resume)
    maps = dict(checked_pairs(image, probabilities, MAP))
    scores = Scores(_truths(list(maps), truth) if truth else {})

    def suffix(source: Path) -> str:
        return f".{format_name}" if format_name else mask_suffix(source, ".png", keeps_place=True)

    choices = {"overwrite": overwrite, "resume": resume, "as_folder": is_folder(image)}
    jobs = plan_jobs(list(maps), output, MASK_SUFFIXES, suffix=suffix, **choices)
    check_format(jobs, format_name)
    written = [*(job.target for job in jobs), save_probabilities, objects]
    check_distinct(written, [*maps, *scores.truths.values()])
    check_distinct(written if is_batch else written[1:], maps.values())
    request = Request(reading, form, channels_first, unknown, settings)
    if settings["strength"] is None:
        settings["strength"] = best_strength(request, maps, scores.truths)

    def work(job: Job) -> None:
        load = loader_for([job.source, maps[job.source]], job.target, scheduler)
        if load and (save_probabilities or counting or truth):
            flags = "--save-probabilities, --objects, --split and --truth"
            raise click.UsageError(f"{flags} {ONLY_IN_MEMORY}")
        problem = request.open(job.source, maps[job.source], load)
        if not problem.is_mask:  # A mask may be refined in its place.
            check_distinct([job.target], [problem.path])
        check_mask_fits(job.target, problem.image)
        if load:
            from gridcrf_apps.cli._chunked import refine_in_chunks

            refine_in_chunks(problem, job, scheduler)
            return
        frames = problem.solve()
        found = Labelling.of_frames(problem.image, frames, problem.colours)
        scores.add(job.source, problem, found.labels)
        if save_probabilities:  # First, since those of many objects may be refused.
            write_probabilities(save_probabilities, found.image, found.probabilities_of(frames))
        line = counting.write_mask(job.source, job.target, found)
        report(f"{line}, {len(found.classes)} classes, from {problem.understood}")

    def keep(job: Job) -> None:
        if truth or objects:
            problem = request.open(job.source, maps[job.source])
            scores.add(job.source, problem, read_mask(job.target, problem.image).labels)
            if objects:
                counting.measure_file(job, problem.image)

    try:
        with counting.writing_table():
            run_jobs(jobs, work, "Refining", keep if resume else None)
    finally:
        scores.report()


def _form(form: str | None, unknown: str | None, channels_first: bool, settings: Any) -> Any:
    for_mask = form == "mask" or unknown is not None or settings["confidence"] is not None
    for_scores = form == "probabilities" or settings["logits"] or channels_first
    if for_mask and for_scores:
        raise click.UsageError(
            "--confidence and --unknown go with a mask; --logits and --channels-first do not"
        )
    if for_scores:
        return "logits" if settings["logits"] else "probabilities"
    return "mask" if for_mask else None


def _truths(images: list[Path], truth: Path) -> dict[Path, Path]:
    truth.stat()
    if not is_folder(truth) and len(images) == 1:
        return {images[0]: truth}
    pairs, problems = pair_names(images, image_files(truth) if is_folder(truth) else [truth], MASK)
    if not pairs:
        raise ValueError(f"no mask in {truth} has the name of an image, so none can be scored")
    for problem in problems:
        if not problem.endswith("has no image"):
            note(f"Not scored: {problem}.")
    return dict(pairs)
