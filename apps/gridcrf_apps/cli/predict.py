"""``gridcrf predict``."""

from pathlib import Path

import click

from gridcrf.io._names import ARRAY_SUFFIXES, MASK_SUFFIXES, is_folder
from gridcrf.io._options import Reading
from gridcrf_apps._outputs import check_distinct, check_output
from gridcrf_apps.cli import _options
from gridcrf_apps.cli._batch import Job, check_format, plan_jobs, run_jobs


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
@click.option(
    "--save-probabilities",
    type=_options.PATH,
    metavar="FILE",
    help="For one input: also write the (H, W, K) probabilities, such as .npy or .tif.",
)
@_options.objects
@_options.format_name(
    MASK_SUFFIXES, "The format of the masks in an output folder. By default png, for pictures."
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
    objects: Path | None,
    split: bool,
    background: int | None,
    overwrite: bool,
    resume: bool,
    reading: Reading,
) -> None:
    """Segment images with a model from `gridcrf train`.

    Each INPUT is an image or a folder of images. The masks have the classes and colours of the
    training masks.

    \b
      gridcrf predict model.npz photo.jpg -o mask.png
      gridcrf predict model.npz photos/ -o masks/ --objects table.csv
    """
    from gridcrf_apps.cli._inputs import ONLY_IN_MEMORY, loader_for, mask_suffix
    from gridcrf_apps.cli._labelling import Counting
    from gridcrf_apps.cli._predicting import Predictor

    if save_probabilities:
        if len(inputs) > 1 or is_folder(inputs[0]):
            raise click.UsageError("--save-probabilities takes one input file")
        check_output(save_probabilities, ARRAY_SUFFIXES, overwrite=overwrite)
    counting = Counting(objects, split, background)
    counting.check(overwrite, resume)
    predictor = Predictor.load(model, solver, strength, reading)

    def suffix(source: Path) -> str:
        return f".{format_name}" if format_name else mask_suffix(source, predictor.usual_suffix)

    jobs = plan_jobs(
        inputs, output, MASK_SUFFIXES, overwrite=overwrite, resume=resume, suffix=suffix
    )
    check_format(jobs, format_name)
    written = [*(job.target for job in jobs), save_probabilities, objects]
    check_distinct(written, [model, *(job.source for job in jobs)])

    def work(job: Job) -> None:
        if loader_for([job.source], job.target, scheduler) is None:
            predictor.write(job, counting, save_probabilities)
        elif save_probabilities or counting:
            raise click.UsageError(f"--save-probabilities, --objects and --split {ONLY_IN_MEMORY}")
        else:
            from gridcrf_apps.cli._chunked import predict_in_chunks

            predict_in_chunks(predictor, job, scheduler)

    def keep(job: Job) -> None:
        if objects:
            counting.measure_file(job, predictor.open(job.source))

    with counting.writing_table():
        run_jobs(jobs, work, "Segmenting", keep if resume else None)
