"""``gridcrf predict``."""

from dataclasses import replace
from pathlib import Path

import click

from gridcrf import io
from gridcrf_apps._outputs import check_distinct
from gridcrf_apps.cli import _counting, _cutting, _options
from gridcrf_apps.cli._batch import plan_jobs, run_jobs, with_extra


@click.command()
@click.argument("model", type=_options.PATH)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_options.PATH)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="The mask to write, or a folder for many inputs.",
)
@_options.strength
@_options.solver
@_options.save_probabilities
@_counting.options
@_cutting.options
@_options.format_name(
    io.suffixes("mask"), "The format of the masks in an output folder. By default png, for photos."
)
@_options.scheduler
@_options.overwrite
@_options.resume
@_options.reading
def predict(
    model: Path,
    inputs: tuple[Path, ...],
    output: str,
    strength: float,
    solver: str | None,
    save_probabilities: Path | None,
    format_name: str | None,
    scheduler: str | None,
    counting: _counting.Counting,
    cutting: _cutting.Cutting,
    overwrite: bool,
    resume: bool,
    reading: _options.Reading,
) -> None:
    """Segment images with a model from `gridcrf train`.

    Each INPUT is an image or a folder of images. The masks have the classes and colours of the
    training masks.

    \b
      gridcrf predict model.npz photo.jpg -o mask.png
      gridcrf predict model.npz photos/ -o masks/ --objects table.csv
    """
    from gridcrf_apps.cli._inputs import opening
    from gridcrf_apps.cli._predicting import FilePredictor, load_segmenter

    counting.check(Path(output), overwrite, resume)
    segmenter, reading = load_segmenter(model, solver, strength, reading)
    counting.adopt(segmenter)
    fits_png = segmenter.classes_[0] >= 0 and segmenter.classes_[-1] <= 0xFFFF

    def suffix_for(source: Path) -> str:
        suffix = io.default_suffix(source, mask=True)
        return ".tif" if suffix == ".png" and not fits_png else suffix

    jobs = plan_jobs(
        inputs,
        output,
        io.suffixes("mask"),
        overwrite=overwrite,
        resume=resume,
        suffix_for=suffix_for,
        format_name=format_name,
    )
    jobs = with_extra(jobs, "probabilities", save_probabilities, io.suffixes("array"), ".npy")
    jobs = cutting.planned([replace(job, companions=(model,)) for job in jobs])
    jobs = counting.planned(jobs)
    written = [*(path for job in jobs for path in job.outputs), *counting.outputs]
    check_distinct(written, [model, *(job.source for job in jobs)])
    settings = strength, solver, reading, counting.mask_settings, cutting.settings

    with opening(reading, scheduler) as files, counting.writing_tables():
        predictor = FilePredictor(segmenter, files, counting, cutting)

        run_jobs(jobs, predictor.write, "Segmenting", settings, predictor.keep if resume else None)
