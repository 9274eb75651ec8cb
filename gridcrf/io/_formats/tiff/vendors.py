"""The private tags of instruments and programs: copied as they are, and read for a pixel's size."""

import numpy as np
import tifffile
from tifffile import DATATYPE, TiffPage

from gridcrf.io._formats import photo_metadata as photo
from gridcrf.io._formats.tiff import geotiff
from gridcrf.io._formats.tiff.layout import IPTC_TAG, OWN_TAG, XMP_TAG, Tag
from gridcrf.io._transform import Transform, from_sizes

_FIRST_PRIVATE = 32768
_PUBLIC_NOTES = (285, 286, 287, 301, 318, 319, 18246, 18249)  # Page name, position, tone, rating.
# These are read and written by other code.
_ELSEWHERE = (
    *(*photo.DESCRIPTIVE_TAGS, XMP_TAG, IPTC_TAG, OWN_TAG, 34665, 34853, 40965, 34675),
    *(*geotiff.PLACE_TAGS, geotiff.METADATA_TAG, geotiff.NODATA_TAG, 50838, 50839),
    *(32997, 32998, 50674),  # How the pixels were stored.
)
# These point to places in the old file, or hold its pixels again: MetaMorph's, Olympus's, Zeiss
# LSM's, Photoshop's layers and Hamamatsu's.
_UNMOVABLE = (33560, *range(33628, 33632), 34412, 37724, *range(65420, 65460))


def vendor_tags(page: TiffPage) -> tuple[tuple[Tag, ...], bool]:
    """The tags that can be copied, and whether there are others that cannot."""
    private = (tag for tag in page.tags if tag.code >= _FIRST_PRIVATE or tag.code in _PUBLIC_NOTES)
    found = [tag for tag in private if tag.code not in _ELSEWHERE]
    pointers = DATATYPE.IFD, DATATYPE.IFD8
    movable = [tag for tag in found if tag.code not in _UNMOVABLE and tag.dtype not in pointers]
    return tuple(copied(page, tag) for tag in movable if tag.count), len(movable) < len(found)


def copied(page: TiffPage, tag: tifffile.TiffTag) -> Tag:
    """A tag with its own bytes, since tifffile parses many, turned little-endian."""
    handle, item = page.parent.filehandle, np.dtype(tag.dataformat[-1].replace("s", "B"))
    handle.seek(tag.valueoffset)
    values = np.frombuffer(
        handle.read(tag.valuebytecount), item.newbyteorder(page.parent.byteorder)
    )
    return tag.code, tag.dtype, tag.count, values.astype(item.newbyteorder("<")).tobytes()


def vendor_transform(tiff: tifffile.TiffFile) -> Transform | None:
    """The pixel's size from an FEI or Zeiss electron microscope, or a Zeiss confocal one."""
    if lsm := tiff.lsm_metadata:
        return from_sizes({axis: (lsm.get(f"VoxelSize{axis}"), "m") for axis in "XYZ"})
    if scan := (tiff.fei_metadata or {}).get("Scan"):
        names = {"X": "PixelWidth", "Y": "PixelHeight"}
        return from_sizes(
            {axis: (float(scan.get(name) or 0) * 1e9, "nm") for axis, name in names.items()}
        )
    size = (tiff.sem_metadata or {}).get("ap_image_pixel_size", ())
    return from_sizes({"X": size[1:]}) if len(size) == 3 else None
