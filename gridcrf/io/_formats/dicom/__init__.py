"""DICOM, through pydicom: a file, a multi-frame file, or a folder that holds a series."""

from gridcrf.io._formats.dicom.frames import why_no_image
from gridcrf.io._formats.dicom.series import has_series, open_file

__all__ = ["has_series", "open_file", "why_no_image"]
