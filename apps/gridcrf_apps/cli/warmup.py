"""``gridcrf warmup``."""

import click

from gridcrf_apps._terminal import progress_bar, report


@click.command()
@click.argument(
    "jobs", nargs=-1, type=click.Choice(["denoise", "segment", "learn", "solvers", "chain"])
)
def warmup(jobs: tuple[str, ...]) -> None:
    """Compile the kernels now, for all jobs or for some, so that first runs are quick.

    For a container image or a cluster, run it on the kind of processor that will do the work.
    """
    import gridcrf

    with progress_bar("Compiling") as progress:
        gridcrf.warmup(jobs or None, progress=progress)
    report(f"The kernels for {', '.join(jobs) or 'all jobs'} are compiled and cached.")
