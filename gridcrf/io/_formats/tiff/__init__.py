"""TIFF, through tifffile, with its dialects: ImageJ's, OME-TIFF and GeoTIFF."""

from gridcrf.io._formats.tiff.reading import open_file
from gridcrf.io._formats.tiff.writing import write_file

__all__ = ["open_file", "write_file"]
