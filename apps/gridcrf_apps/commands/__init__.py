"""One file for each command.

A command imports NumPy, gridcrf and the file readers inside its function, so that ``--help``
answers at once. It reports a failure by raising; `gridcrf_apps.cli.main` words it.
"""
