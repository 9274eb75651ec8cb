"""The ``gridcrf`` command: its subcommands, its exit codes and the way it fails."""

import atexit
import functools
import gc
import logging
import sys
import warnings
from collections.abc import Callable, Sequence

import click

from gridcrf import __version__
from gridcrf_apps._terminal import describe, naming, note, showing_log
from gridcrf_apps.cli._interrupts import interrupted, stop_on_signals
from gridcrf_apps.cli._options import flag_names
from gridcrf_apps.cli.compare import compare
from gridcrf_apps.cli.denoise import denoise
from gridcrf_apps.cli.predict import predict
from gridcrf_apps.cli.refine import refine
from gridcrf_apps.cli.segment import segment
from gridcrf_apps.cli.train import train
from gridcrf_apps.cli.warmup import warmup

COMMANDS = [denoise, segment, refine, compare, train, predict, warmup]


def _framed(run: Callable[..., None]) -> Callable[..., None]:
    """Show the library's log and its first compilation, and word its errors with flags."""

    @functools.wraps(run)
    def framed(**arguments: object) -> None:
        from gridcrf_apps.cli._compiling import compilation_note

        with compilation_note(run.__name__), showing_log(), naming(**flag_names()):
            run(**arguments)

    return framed


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="gridcrf")
def gridcrf() -> None:
    """Denoise and segment images with conditional random fields on the pixel lattice."""


for _command in COMMANDS:
    assert _command.callback is not None
    _command.callback = _framed(_command.callback)
    gridcrf.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit code.

    Parameters
    ----------
    arguments
        What follows ``gridcrf``; by default, the arguments of this process.

    Returns
    -------
    int
        0 on success, 2 for bad usage, 1 for any other failure.
    """
    if arguments is None:
        _take_over_process()
    try:
        return int(gridcrf.main(arguments, prog_name="gridcrf", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        note(f"Error: {error.format_message()}")
        note(f"Try '{error.ctx.command_path if error.ctx else 'gridcrf'} --help'.")
        return 2
    except (click.Abort, KeyboardInterrupt):
        note("Interrupted.")
    except Exception as error:
        note("Interrupted." if interrupted() else f"Error: {describe(error)}")
    return 1


def _take_over_process() -> None:
    """Keep the libraries' chatter off the terminal, and stop tidily on a signal."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    stop_on_signals()
    # Imports make many objects that live for ever. Searching them for cycles is wasted time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
