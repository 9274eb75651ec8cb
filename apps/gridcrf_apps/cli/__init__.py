"""The ``gridcrf`` command, with one module for each subcommand.

A command imports NumPy, gridcrf and the file readers inside its function, so that ``--help``
answers at once. It reports a failure by raising, and `main` words it.
"""

from gridcrf_apps.cli._main import COMMANDS, main

__all__ = ["COMMANDS", "main"]
