"""A missing extra is one line that names it."""

from importlib.util import find_spec

_MODULES = {"dask": ("dask", "distributed", "zarr"), "notebook": ("anywidget",)}


def require_extra(extra: str, cause: object, error: type[Exception] = ValueError) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        remedy = f'in a clone of gridcrf, run pip install ".[{extra}]"'
        raise error(f'{cause} needs the "{extra}" extra: {remedy}')
