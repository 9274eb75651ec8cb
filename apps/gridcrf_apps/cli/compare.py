"""``gridcrf compare``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridcrf_apps._outputs import FIGURE_SUFFIXES, check_distinct, check_output
from gridcrf_apps._solvers import SOLVER_NAMES
from gridcrf_apps._terminal import progress_bar, report
from gridcrf_apps.cli import _options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What each task reads, besides the seed and the coupling.
_PICTURE = ("image", "reference", "connectivity")
_ORDERED = ("labels", "pairwise")
_TASKS = {
    "binary": (*_PICTURE, "size", "add_noise"),
    "grey": (*_PICTURE, *_ORDERED, "size", "add_noise"),
    "gaussian": (*_PICTURE, "size", "add_noise"),
    "inpainting": (*_PICTURE, *_ORDERED, "size", "mask"),
    "stereo": (*_PICTURE, *_ORDERED, "size", "right"),
    "segmentation": (*_PICTURE, "scribbles"),
    "ising": ("size", "connectivity"),
    "lattice": (*_ORDERED, "connectivity"),
    "chain": _ORDERED,
    "uai": ("image",),
}
_IMPLIED_BY = {"scribbles": "segmentation", "right": "stereo", "mask": "inpainting"}
_SOLVERS = (*SOLVER_NAMES, "conjugate-gradients", "exact")
_TERMS = ("potts", "linear", "quadratic", "truncated-linear", "truncated-quadratic")


def _solver_names(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> list[str] | None:
    if text is None:
        return None
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in _SOLVERS:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(_SOLVERS)}.")
    return list(dict.fromkeys(names))


@click.command()
@click.argument("image", required=False, metavar="[IMAGE or MODEL.uai]", type=_options.PATH)
@click.option(
    "-o",
    "--output",
    type=_options.PATH,
    metavar="PLOT",
    help="The figure to write, as .png, .svg or .pdf. Without it, only the table is printed.",
)
@click.option(
    "--marginals",
    type=_options.PATH,
    metavar="PLOT",
    help="Also write a figure of only the marginals, beside the exact ones if they are known.",
)
@click.option(
    "--csv",
    type=_options.PATH,
    metavar="FILE",
    help="Also write the traces, with a row for each solver and iteration.",
)
@click.option(
    "--animation",
    type=_options.PATH,
    metavar="GIF",
    help="Also write each solver's picture over the iterations.",
)
@click.option(
    "--task",
    type=click.Choice(list(_TASKS)),
    metavar="KIND",
    help="binary, grey or gaussian denoising; inpainting, stereo or segmentation; or a small "
    "random ising, lattice or chain. By default grey, or binary for a two-valued image.",
)
@click.option(
    "--solvers",
    callback=_solver_names,
    metavar="A,B",
    help=f"Some of {', '.join(_SOLVERS)}. By default, all that are made for the model.",
)
@click.option(
    "--coupling",
    type=_options.FiniteRange(min=-1000, max=1000),
    metavar="X",
    help="Multiply the cost of every edge. At 0 the pixels are independent; below, they repel.",
)
@click.option(
    "--labels",
    type=click.IntRange(2, 256),
    metavar="K",
    help="The number of grey levels, disparities or random labels.",
)
@click.option("--connectivity", type=click.Choice([4, 8]), help="A pixel's neighbours.")
@click.option(
    "--pairwise",
    type=click.Choice(_TERMS),
    metavar="TERM",
    help=f"One of {', '.join(_TERMS)}.",
)
@click.option("--right", type=_options.PATH, metavar="FILE", help="IMAGE's right view, for stereo.")
@click.option("--mask", type=_options.PATH, metavar="FILE", help="The pixels to inpaint.")
@click.option(
    "--scribbles", type=_options.PATH, metavar="FILE", help="The strokes to segment IMAGE from."
)
@click.option(
    "--reference",
    type=_options.PATH,
    metavar="FILE",
    help="The truth: the clean form of a damaged IMAGE, its classes, or its disparities.",
)
@click.option(
    "--add-noise/--no-add-noise",
    default=None,
    help="Add noise to IMAGE, which is then the truth. By default, only if it has little.",
)
@click.option(
    "--size",
    type=click.IntRange(min=1),
    metavar="N",
    help="Use at most N by N pixels. Each task has its own default.",
)
@click.option(
    "--max-iter",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most iterations for any solver. By default, each has its own limit.",
)
@_options.seed
@_options.overwrite
def compare(
    output: Path | None,
    marginals: Path | None,
    csv: Path | None,
    animation: Path | None,
    task: str | None,
    solvers: list[str] | None,
    max_iter: int | None,
    coupling: float | None,
    seed: int,
    overwrite: bool,
    **inputs: Any,
) -> None:
    """Run the solvers on one model, and plot how they converge.

    With no IMAGE, the model is built from a bundled sample.

    \b
      gridcrf compare -o plot.png
      gridcrf compare photo.jpg -o plot.pdf --solvers trws,graph-cut --csv traces.csv
      gridcrf compare --task ising --marginals marginals.svg
      gridcrf compare model.uai
      gridcrf compare --task stereo -o plot.png --animation solvers.gif
    """
    task = task or next((kind for name, kind in _IMPLIED_BY.items() if inputs[name]), None)
    if task is None and inputs["image"] and inputs["image"].suffix.lower() == ".uai":
        task = "uai"
    _check_usage(task or "grey", inputs)
    for plot in filter(None, [output, marginals]):
        check_output(plot, FIGURE_SUFFIXES, overwrite=overwrite)
    if csv:
        check_output(csv, (".csv", ".txt"), overwrite=overwrite)
    if animation:
        check_output(animation, (".gif",), overwrite=overwrite)

    sources = [path for path in inputs.values() if isinstance(path, Path)]
    check_distinct([output, marginals, csv, animation], sources)

    from gridcrf_apps import _compare
    from gridcrf_apps._compare.request import Request
    from gridcrf_apps._compare.tasks import make_task

    request = Request(seed=seed, coupling=coupling, **inputs)
    title, crf, image, truth, levels, metrics = make_task(task, request)
    with progress_bar("Solving") as progress:
        comparison = _compare.compare(
            crf,
            solvers,
            truth=truth,
            levels=levels,
            metrics=metrics,
            max_iter=max_iter,
            seed=seed,
            progress=progress,
        )
    for line in [title, "", *str(comparison).splitlines()]:
        report(line)
    if csv:
        comparison.write_csv(csv, overwrite=overwrite)
    if output:
        _save(comparison.figure(title=title, image=image), output, overwrite)
    if animation:
        comparison.write_animation(animation, title=title, image=image, overwrite=overwrite)
    if marginals:
        _save(comparison.marginals_figure(title=title), marginals, overwrite)


def _save(figure: "Figure", path: Path, overwrite: bool) -> None:
    import matplotlib

    from gridcrf.support import atomic_write

    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with (
        atomic_write(path, overwrite=overwrite) as stream,
        matplotlib.rc_context({"pdf.fonttype": 42}),
    ):
        figure.savefig(stream, format=path.suffix[1:].lower())


def _check_usage(task: str, inputs: dict[str, Any]) -> None:
    for name, value in inputs.items():
        if value is not None and name not in _TASKS[task]:
            flag = "IMAGE" if name == "image" else "--" + name.replace("_", "-")
            raise click.UsageError(f"the {task} task takes no {flag}")
    if task == "uai":
        if not inputs["image"]:
            raise click.UsageError("the uai task needs a file: gridcrf compare MODEL.uai")
    elif task == "segmentation":
        if inputs["image"] and not inputs["scribbles"]:
            raise click.UsageError("to segment IMAGE, pass its strokes with --scribbles")
    elif task == "stereo":
        pair = inputs["image"], inputs["right"]
        if not all(pair) and (any(pair) or inputs["reference"]):
            raise click.UsageError("a stereo pair is the left view as IMAGE, and --right")
    elif task == "inpainting":
        if inputs["reference"] and not (inputs["image"] and inputs["mask"]):
            raise click.UsageError("--reference goes with a damaged IMAGE and its --mask")
    elif inputs["reference"] and (inputs["add_noise"] or not inputs["image"]):
        raise click.UsageError("--reference goes with a noisy IMAGE, to which no noise is added")
