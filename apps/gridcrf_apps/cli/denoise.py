"""``gridcrf denoise``."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gridcrf import io
from gridcrf_apps._outputs import FIGURE_SUFFIXES, check_distinct, check_output
from gridcrf_apps._terminal import note
from gridcrf_apps.cli import _options
from gridcrf_apps.cli._batch import Job, plan_jobs, run_jobs
from gridcrf_apps.cli._pairing import REFERENCE, pair_names

_file_option = functools.partial(click.option, type=_options.PATH, metavar="FILE")


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_options.PATH)
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    help="The file to write, or a folder for many inputs. Only --preview can go without it.",
)
@click.option(
    "--sigma",
    type=_options.FiniteRange(min=0),
    help="The noise's standard deviation in the image's own units, such as 25 for a noisy 8-bit "
    "photo. By default it is estimated. Given alone, it means white noise.",
)
@click.option(
    "--noise",
    type=click.Choice(["auto", "gaussian", "poisson", "rician", "correlated", "impulse", "binary"]),
    default="auto",
    metavar="KIND",
    help="auto (the default) finds out. Or: gaussian (one level everywhere), poisson (photon "
    "counts), rician (magnitude MRI), correlated (as auto, but hot pixels stay), impulse (salt "
    "and pepper) or binary (flipped pixels of a two-valued image).",
)
@click.option(
    "--frames/--no-frames",
    default=None,
    help="The pages are a film, whose frames help each other. By default, if the file says so.",
)
@click.option("--merge", is_flag=True, help="Make one picture from a burst, aligned to the first.")
@_file_option("--mask", help="An image that is white where pixels are missing, to fill them in.")
@_options.strength
@click.option(
    "--colour-strength",
    "--color-strength",
    "colour_strength",
    type=_options.FiniteRange(min=0),
    help="The strength for colour noise, apart from luminance grain. By default, --strength.",
)
@_file_option("--preview", help="Draw a few crops at several strengths, as .png, .svg or .pdf.")
@_options.solver
@click.option(
    "--model",
    type=click.Choice(["learned", "classic"]),
    default="learned",
    show_default=True,
    help="classic is the textbook field: a noise likelihood and a truncated prior.",
)
@_options.seed
@_file_option(
    "--reference",
    metavar="PATH",
    help="A clean image, or a folder of them with the inputs' names: print PSNR and SSIM.",
)
@_file_option("--figure", help="Draw before and after, as .png, .svg or .pdf.")
@_file_option("--uncertainty", help="Write the posterior's standard deviation at each pixel.")
@_options.format_name(
    io.suffixes("image"),
    "The format of the files in an output folder, such as png. By default, each input's own.",
)
@click.option(
    "--float",
    "as_floats",
    is_flag=True,
    help="Write 32-bit floats in the input's units, as .tif, .npy, .nii or .zarr.",
)
@_options.scheduler
@_options.overwrite
@_options.resume
@_options.reading
def denoise(
    inputs: tuple[Path, ...],
    output: str | None,
    frames: bool | None,
    merge: bool,
    mask: Path | None,
    preview: Path | None,
    reference: Path | None,
    figure: Path | None,
    uncertainty: Path | None,
    format_name: str | None,
    as_floats: bool,
    scheduler: str | None,
    overwrite: bool,
    resume: bool,
    reading: _options.Reading,
    **settings: Any,
) -> None:
    """Remove noise from images, and fill in missing pixels.

    Each INPUT is an image or a folder of images. The result has the size, depth, axes and
    metadata of its input.

    \b
      gridcrf denoise noisy.png -o clean.png
      gridcrf denoise noisy.jpg --preview sheet.png
      gridcrf denoise scans/ -o cleaned/ --strength 1.5
      gridcrf denoise shot1.jpg shot2.jpg shot3.jpg --merge -o one.jpg
      gridcrf denoise slide.tif -o slide.zarr
    """
    if output is None and (preview is None or reference or figure or uncertainty):
        raise click.UsageError("Missing option '-o' / '--output'.")
    from gridcrf_apps.cli._denoising import FileDenoiser, SideFiles, shared_limits
    from gridcrf_apps.cli._inputs import opening

    inputs, burst = _burst(inputs, frames) if merge else (inputs, ())
    is_batch = len(inputs) > 1 or io.is_folder(inputs[0])
    if is_batch and (figure or uncertainty or preview):
        raise click.UsageError("--figure, --preview and --uncertainty take one input file")
    if is_batch and reference and not io.is_folder(reference):
        raise click.UsageError("--reference must be a folder, unless there is one input file")
    for drawing in filter(None, [figure, preview]):
        check_output(drawing, FIGURE_SUFFIXES, overwrite=overwrite)
    if uncertainty:
        check_output(uncertainty, io.suffixes("image"), overwrite=overwrite)
    choices = {"overwrite": overwrite, "resume": resume}
    jobs = [] if output is None else _jobs(inputs, output, format_name, as_floats, **choices)
    jobs = [replace(job, companions=tuple(filter(None, [mask, *burst]))) for job in jobs]
    references = {inputs[0]: reference} if reference else {}
    if reference and io.is_folder(reference):
        jobs, references = _paired(jobs, reference)
    # Only the denoised image itself may take the place of its input.
    side_outputs = [figure, uncertainty, preview]
    kept = [mask, *references.values(), *burst, *inputs * merge]
    check_distinct([*(job.target for job in jobs), *side_outputs], kept)
    check_distinct(side_outputs, inputs)

    with opening(reading, scheduler) as files:
        if preview:
            from gridcrf_apps.cli._preview import write_preview

            write_preview(files, inputs[0], preview, mask, settings, overwrite)
        side = SideFiles(mask, references, figure, uncertainty)
        denoiser = FileDenoiser(
            files, side, settings, as_floats, shared_limits(files, jobs), frames, burst
        )
        recipe = sorted(settings.items()), as_floats, frames, reading
        try:
            run_jobs(
                jobs, denoiser.write, "Denoising", recipe, (lambda _: None) if resume else None
            )
        finally:
            denoiser.report_mean_score()


def _burst(
    inputs: tuple[Path, ...], frames: bool | None
) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
    """The first photo, and the others."""
    listed = (io.list_images(path) if io.is_folder(path) else [path] for path in inputs)
    first, *others = dict.fromkeys(photo for photos in listed for photo in photos)
    if frames or not others:
        raise click.UsageError("--merge takes two photos or more, and no --frames")
    return (first,), tuple(others)


def _jobs(
    inputs: tuple[Path, ...], output: str, format_name: str | None, as_floats: bool, **choices: bool
) -> list[Job]:
    suffixes = io.suffixes("array" if as_floats else "image")
    if format_name and f".{format_name}" not in suffixes:
        raise click.UsageError(f"--float needs one of the formats {', '.join(suffixes)}")

    def suffix_for(source: Path) -> str:
        own = io.default_suffix(source)
        return ".tif" if as_floats and not own.lower().startswith(".nii") else own

    return plan_jobs(
        inputs, output, suffixes, suffix_for=suffix_for, format_name=format_name, **choices
    )


def _paired(jobs: list[Job], folder: Path) -> tuple[list[Job], dict[Path, Path]]:
    """Each input's reference. A file that is another's reference is not denoised."""
    sources = [job.source for job in jobs]
    pairs, problems, _ = pair_names(sources, io.list_images(folder), REFERENCE)
    if not pairs:
        raise ValueError(f"no image in {folder} has the name of an input, so none can be scored")
    for problem in problems:
        note(f"{problem}.")
    clean = {reference.resolve() for _, reference in pairs}
    return [job for job in jobs if job.source.resolve() not in clean], dict(pairs)
