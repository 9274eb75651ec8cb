"""Checking what users pass as images and masks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from gridcrf._checks import ArgumentError, checked_channels, maskable_array, plain_array, size_names
from gridcrf._labels.layout import classes_last
from gridcrf._labels.prediction import check_range
from gridcrf._learn.geometry import Geometry
from gridcrf._regions import Shape

Array: TypeAlias = NDArray[Any]
Features: TypeAlias = str | Callable[[Any], ArrayLike]

_OWN_ARRAYS = ("channels", "probabilities")
_LARGEST_VALUE = 1e30  # Differences of such values still fit in float32.


class Source(NamedTuple):
    image: Array  # (..., C): its edges are where boundaries are cheap
    own: Array | None  # (..., F): the user's features, or probabilities of any size

    @property
    def shape(self) -> Shape:
        return self.image.shape[:-1]


class MapForm(NamedTuple):
    """How to read another model's output."""

    logits: bool = False
    channels_first: bool | None = None  # None goes by the shapes.


USUAL_FORM = MapForm()


def network_of(features: object) -> str | None:
    """The name or folder of the network, if `features` is "dinov2" or "dinov2:NAME"."""
    if features == "dinov2":
        return "dinov2"
    kind, _, name = features.partition(":") if isinstance(features, str) else ("", "", "")
    return name if kind == "dinov2" and name else None


def check_features(features: object) -> None:
    if not callable(features) and not (
        isinstance(features, str)
        and (features in ("multiscale", *_OWN_ARRAYS) or network_of(features))
    ):
        came = repr(features) if isinstance(features, str) else type(features).__name__
        raise ArgumentError(
            "features",
            'must be "multiscale", "dinov2", "dinov2:NAME", "channels", "probabilities" '
            f"or a function from an image to its (H, W, F) features, got {came}",
        )


def checked_source(
    item: Any, features: Features, n_axes: int, name: str, form: MapForm = USUAL_FORM
) -> Source:
    """`item` is an image; or the user's own array, alone or in a pair with its image."""
    finite = partial(_finite_image, n_axes=n_axes)
    if features == "multiscale":
        return Source(finite(item, name), None)
    if features == "probabilities":
        return _checked_map(item, n_axes, name, form)
    if network_of(features):
        image = finite(item, name)
        if image.shape[-1] not in (1, 3):
            raise ArgumentError(name, f"must be grey or RGB for DINOv2, got shape {image.shape}")
        return Source(image, None)
    if callable(features):
        image = finite(item, name)
        own = finite(features(np.asarray(item)), f"the features of {name}")
    elif _is_pair(item, features):
        own, image = finite(item[0], name), finite(item[1], f"the image of {name}")
    else:
        own = image = finite(item, name)
    if own.shape[:-1] != image.shape[:-1]:
        raise ArgumentError(
            name,
            f"must have features of its image's {size_names(n_axes)} "
            f"{image.shape[:-1]}, with channels last, got shape {own.shape}",
        )
    return Source(image, own)


def _checked_map(item: Any, n_axes: int, name: str, form: MapForm) -> Source:
    given, image = item if _is_pair(item, "probabilities") else (item, None)
    given, channels_first = plain_array(name, given), form.channels_first
    if image is None:
        channels_first = bool(channels_first)
        shape = given.shape[1:] if channels_first and given.ndim > n_axes else given.shape
    else:
        image = _finite_image(image, f"the image of {name}", n_axes)
        shape = image.shape
    own = classes_last(given, shape, n_axes, channels_first, name)
    if form.logits:
        # Saved models depend on this rounding, which keeps tiny probabilities above 0.
        scores = own.astype(np.result_type(own.dtype, np.float32))
        own = special.softmax(scores, axis=-1) if own.shape[-1] > 1 else special.expit(scores)
    own = _finite_image(own, name, n_axes).astype(np.float32, copy=False)
    check_range(name, own.min(), own.max(), ', and for other values features="channels"')
    return Source(own if image is None else image, own)


def is_many(images: Any, features: Features, n_axes: int) -> bool:
    """Tell a collection of images from one image, which may be a pair or nested lists."""
    if isinstance(images, list | tuple) and not _is_pair(images, features):
        return not images or isinstance(images[0], tuple) or getattr(images[0], "ndim", 0) >= n_axes
    return getattr(images, "ndim", 0) == n_axes + 2


@dataclass(frozen=True)
class Labelled:
    """Images with their masks. Each is fetched when it is needed, and none is kept."""

    images: Any
    masks: Any
    features: Features
    form: MapForm
    geometry: Geometry
    ignore: object

    @classmethod
    def checked(
        cls,
        images: Any,
        masks: Any,
        features: Features,
        form: MapForm,
        geometry: Geometry,
        ignore: object,
    ) -> "Labelled":
        if isinstance(masks, np.ndarray) and masks.ndim == geometry.n_axes:
            images, masks = [images], [masks]
        images, masks = _indexable("images", images), _indexable("masks", masks)
        if not 0 < len(images) == len(masks):
            raise ValueError(
                "images and masks must be equally many, and at least one, got "
                f"{len(images)} images and {len(masks)} masks"
            )
        if ignore is not None:
            plain_array("ignore", ignore)  # type: ignore[arg-type]
        return cls(images, masks, features, form, geometry, ignore)

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[tuple[Source, Array]]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> tuple[Source, Array]:
        n_axes, name = self.geometry.n_axes, f"images[{index}]"
        source = checked_source(self.images[index], self.features, n_axes, name, self.form)
        mask = maskable_array(f"masks[{index}]", self.masks[index])
        if mask.shape not in (source.shape, (*source.shape, 1)):
            raise ArgumentError(
                f"masks[{index}]",
                f"must have one class for each pixel, in the shape {source.shape} "
                f"of images[{index}], got shape {mask.shape}",
            )
        return source, mask.reshape(source.shape)

    def is_known(self, values: Array) -> Array:
        """False where a value is ignored, or hidden in a masked array."""
        is_shown, values = ~np.ma.getmaskarray(values), np.asarray(values)
        if self.ignore is None:
            return is_shown
        ignored = np.asarray(self.ignore)
        is_nan: Array = np.isnan(values) & np.isnan(ignored).any()
        return is_shown & ~(np.isin(values, ignored) | is_nan)


def class_indices(mask: Array, classes: Array) -> NDArray[np.int16]:
    """The place of each value in the sorted `classes`, or -1 if it is hidden or not there."""
    is_shown, mask = ~np.ma.getmaskarray(mask), np.asarray(mask)
    indices = np.searchsorted(classes[:-1], mask)
    return np.where(is_shown & (classes[indices] == mask), indices, -1).astype(np.int16)


def _is_pair(item: Any, features: Features) -> bool:
    is_two = isinstance(item, tuple) and len(item) == 2 and not isinstance(item[0], tuple)
    return is_two and features in _OWN_ARRAYS


def _indexable(name: str, items: Any) -> Any:
    is_sequence = hasattr(items, "__len__") and hasattr(items, "__getitem__")
    if isinstance(items, str | bytes | dict) or not (is_sequence or isinstance(items, Iterable)):
        raise TypeError(f"{name} must be a sequence of arrays, got {type(items).__name__}")
    return items if is_sequence else list(items)


def _finite_image(value: Any, name: str, n_axes: int) -> Array:
    image = checked_channels(value, name, n_axes)
    for extreme in map(float, (image.min(), image.max())):
        if not abs(extreme) <= _LARGEST_VALUE:
            raise ArgumentError(name, f"must be finite, and at most 1e30 in size, got {extreme}")
    return image
