"""``gridcrf predict``."""

from pathlib import Path

import click

from gridcrf_apps import _options
from gridcrf_apps._batch import Job, plan_jobs, run_jobs
from gridcrf_apps._outputs import MASK_SUFFIXES, ZARR, check_distinct, check_output, is_folder

_SUFFIXES = (*MASK_SUFFIXES, ZARR)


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
    help="For one input: also write the (H, W, K) probabilities, as .npy or .tif.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice([suffix[1:] for suffix in _SUFFIXES], case_sensitive=False),
    metavar="SUFFIX",
    help="The format of the masks in an output folder. By default png, if it holds the classes.",
)
@_options.scheduler
@_options.overwrite
def predict(
    model: Path,
    inputs: tuple[Path, ...],
    output: str,
    strength: float,
    solver: str | None,
    save_probabilities: Path | None,
    format_name: str | None,
    scheduler: str | None,
    overwrite: bool,
) -> None:
    """Segment images with a model from `gridcrf train`.

    Each INPUT is an image or a folder of images. The masks have the classes and colours of the
    training masks.

    \b
      gridcrf predict model.npz photo.jpg -o mask.png
      gridcrf predict model.npz photos/ -o masks/
    """
    from gridcrf_apps._large import ONLY_IN_MEMORY, needs_chunks
    from gridcrf_apps._predicting import load_segmenter, mask_suffix, predict_file

    if save_probabilities:
        if len(inputs) > 1 or is_folder(inputs[0]):
            raise click.UsageError("--save-probabilities takes one input file")
        check_output(save_probabilities, (".npy", ".tif", ".tiff"), overwrite=overwrite)
    segmenter = load_segmenter(model, solver, strength)
    suffix = f".{format_name}" if format_name else mask_suffix(segmenter)
    jobs = plan_jobs(inputs, output, _SUFFIXES, overwrite=overwrite, suffix=suffix)
    check_distinct(jobs[0].target, save_probabilities)
    if format_name and jobs[0].target.suffix.lower() != suffix:
        raise click.UsageError(f"--format {format_name} does not agree with the name {output}")

    def work(job: Job) -> None:
        if job.target.exists() and job.target.samefile(job.source):
            raise ValueError(f"the mask would replace its image, {job.source}; write it elsewhere")
        if not needs_chunks([job.source], job.target, scheduler):
            predict_file(segmenter, job, save_probabilities)
        elif save_probabilities:
            raise click.UsageError(f"--save-probabilities {ONLY_IN_MEMORY}")
        else:
            from gridcrf_apps._chunked import predict_in_chunks

            predict_in_chunks(segmenter, job, scheduler)

    run_jobs(jobs, work, "Segmenting")
