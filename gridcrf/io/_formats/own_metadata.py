"""gridcrf's own record, as JSON, of what a TIFF or a Zarr store has no standard place for."""

from dataclasses import replace
from typing import Any

from gridcrf.io._image import Image
from gridcrf.io._stored import StoredImage
from gridcrf.io._transform import Transform


def own_record(image: Image, standard: set[str]) -> dict[str, Any]:
    """Leave out the entries named in `standard`, which the file holds in its format's own way."""
    transform, metadata = image.transform, image.metadata
    entries = {
        "transform": transform and vars(transform) | {"matrix": transform.matrix.tolist()},
        "time_step": metadata.time_step,
        "channel_names": any(metadata.channel_names) and list(metadata.channel_names),
        "text": dict(metadata.text),
        "is_mask": image.storage.is_mask and image.storage.palette is None,
    }
    record = {key: value for key, value in entries.items() if value and key not in standard}
    return record | {"plane": list(image.plane_shape)} if record else {}


def with_own_record(found: StoredImage, record: Any) -> StoredImage:
    """A record is ignored if another program has since cropped or resized the image."""
    if not isinstance(record, dict) or record.get("plane") != [found.sizes[a] for a in "YX"]:
        return found
    metadata = replace(
        found.metadata,
        time_step=found.metadata.time_step or record.get("time_step"),
        channel_names=tuple(record.get("channel_names", found.metadata.channel_names)),
        text={**record.get("text", {}), **found.metadata.text},
    )
    transform = Transform(**record["transform"]) if "transform" in record else found.transform
    storage = replace(found.storage, is_mask=bool(record.get("is_mask")))
    return replace(found, storage=storage, metadata=metadata, transform=transform)


def is_more_than_sizes(transform: Transform | None) -> bool:
    """Whether a pixel's size and an origin along the array's axes would not say all of it."""
    if transform is None:
        return False
    is_plain = (transform.matrix[:3, :3] >= 0).all() and (transform.matrix[:3, :3] > 0).sum() == 3
    return transform.space != "local" or not is_plain or not transform.matrix.diagonal().all()
