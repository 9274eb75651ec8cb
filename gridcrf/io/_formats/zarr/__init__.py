"""Zarr arrays and OME-Zarr images."""

from gridcrf.io._formats.zarr.reading import open_file
from gridcrf.io._formats.zarr.writing import check_replaceable, write_file

__all__ = ["check_replaceable", "open_file", "write_file"]
