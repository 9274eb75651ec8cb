"""A missing extra is one line that names it."""

from importlib.util import find_spec

_MODULES = {
    "dask": ("dask", "distributed", "zarr", "ome_zarr"),
    "formats": ("pillow_heif", "pydicom", "rawpy"),
    "notebook": ("anywidget",),
    "pretrained": ("torch", "transformers"),
    "torch": ("torch",),
}


def require_extra(extra: str, cause: object) -> None:
    """Raise unless the extra is installed. `cause` is the file or feature that needs it."""
    if not all(map(find_spec, _MODULES[extra])):
        remedy = f'in a clone of gridcrf, run pip install ".[{extra}]"'
        raise ModuleNotFoundError(f'{cause} needs the "{extra}" extra: {remedy}')
