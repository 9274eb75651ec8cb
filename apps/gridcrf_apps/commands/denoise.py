"""``gridcrf denoise``."""

import functools
from pathlib import Path
from typing import Any

import click

from gridcrf_apps import _options
from gridcrf_apps._batch import Job, plan_jobs, run_jobs
from gridcrf_apps._outputs import (
    FIGURE_SUFFIXES,
    IMAGE_SUFFIXES,
    ZARR,
    check_distinct,
    check_output,
    is_folder,
)

_SUFFIXES = (*IMAGE_SUFFIXES, ZARR)
_file_option = functools.partial(click.option, type=_options.PATH, metavar="FILE")


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_options.PATH)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="The file to write, or a folder for many inputs.",
)
@click.option(
    "--sigma",
    type=_options.FiniteRange(min=0),
    help="The noise's standard deviation in the image's own units, such as 25 for a noisy 8-bit "
    "photo. By default it is estimated.",
)
@click.option(
    "--noise",
    type=click.Choice(["gaussian", "poisson", "impulse", "binary"]),
    default="gaussian",
    metavar="KIND",
    help="gaussian (the default), poisson (photon counts), impulse (salt and pepper, hot pixels) "
    "or binary (flipped pixels; chosen by itself for a two-valued image).",
)
@_file_option("--mask", help="An image that is white where pixels are missing, to fill them in.")
@_options.strength
@_options.solver
@click.option(
    "--model",
    type=click.Choice(["learned", "classic"]),
    default="learned",
    show_default=True,
    help="classic is the textbook field: a noise likelihood and a truncated prior.",
)
@_options.seed
@_file_option("--reference", help="A clean image: print PSNR and SSIM against it.")
@_file_option("--figure", help="Draw before and after, as .png, .svg or .pdf.")
@_file_option("--uncertainty", help="Write the posterior's standard deviation at each pixel.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice([suffix[1:] for suffix in _SUFFIXES], case_sensitive=False),
    metavar="SUFFIX",
    help="The format of the files in an output folder, such as png. By default, each input's own.",
)
@_options.scheduler
@_options.overwrite
def denoise(
    inputs: tuple[Path, ...],
    output: str,
    mask: Path | None,
    reference: Path | None,
    figure: Path | None,
    uncertainty: Path | None,
    format_name: str | None,
    scheduler: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Remove noise from images, and fill in missing pixels.

    Each INPUT is an image or a folder of images. The result has the size, depth, channels and
    pages of its input.

    \b
      gridcrf denoise noisy.png -o clean.png
      gridcrf denoise scans/ -o cleaned/ --noise impulse
      gridcrf denoise slide.tif -o slide.zarr
    """
    from gridcrf_apps._denoising import SideFiles, denoise_file
    from gridcrf_apps._large import ONLY_IN_MEMORY, needs_chunks

    if (reference or figure or uncertainty) and (len(inputs) > 1 or is_folder(inputs[0])):
        raise click.UsageError("--reference, --figure and --uncertainty take one input file")
    if figure:
        check_output(figure, FIGURE_SUFFIXES, overwrite=overwrite)
    if uncertainty:
        check_output(uncertainty, IMAGE_SUFFIXES, overwrite=overwrite)
    suffix = f".{format_name}" if format_name else None
    jobs = plan_jobs(inputs, output, _SUFFIXES, overwrite=overwrite, suffix=suffix)
    check_distinct(jobs[0].target, figure, uncertainty)
    if suffix and jobs[0].target.suffix.lower() != suffix:
        raise click.UsageError(f"--format {format_name} does not agree with the name {output}")

    side = SideFiles(mask, reference, figure, uncertainty)

    def work(job: Job) -> None:
        if not needs_chunks([job.source], job.target, scheduler):
            denoise_file(job, side, settings)
        elif reference or figure or uncertainty:
            raise click.UsageError(f"--reference, --figure and --uncertainty {ONLY_IN_MEMORY}")
        else:
            from gridcrf_apps._chunked import denoise_in_chunks

            denoise_in_chunks(job, mask, settings, scheduler)

    run_jobs(jobs, work, "Denoising")
