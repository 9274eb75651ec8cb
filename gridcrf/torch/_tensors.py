"""Checks of tensors. They read shapes, types and devices but no values, so a GPU never waits."""

import torch
from torch import Tensor


def checked_dtype(**tensors: Tensor | None) -> torch.dtype:
    """The type to compute in, at least float32, for floating-point tensors on one device."""
    dtype, devices = torch.float32, {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, got {type(tensor).__name__}")
        if not tensor.is_floating_point():
            raise TypeError(f"{name} must be a floating-point tensor, got {tensor.dtype}")
        dtype, devices[name] = torch.promote_types(dtype, tensor.dtype), tensor.device
    if any(device != devices[name] for device in devices.values()):
        found = ", ".join(f"{name} on {device}" for name, device in devices.items())
        raise ValueError(f"all tensors must be on one device, got {found}")
    return dtype


def check_batch(name: str, tensor: Tensor, channels: str) -> None:
    """Require a batch of pictures or volumes. `channels` names the second axis in the error."""
    if tensor.ndim not in (4, 5) or 0 in tensor.shape[1:]:
        raise ValueError(
            f"{name} must have shape (N, {channels}, H, W) or (N, {channels}, Z, H, W) with no "
            f"empty axis after N, got {tuple(tensor.shape)}"
        )


def check_shape(name: str, tensor: Tensor, leading: str, shape: tuple[int, ...]) -> None:
    """Require `shape`. `leading` names the axes before the lattice's, such as "N, D"."""
    if tensor.shape != shape:
        lattice = "H, W" if len(shape) == leading.count(",") + 3 else "Z, H, W"
        raise ValueError(
            f"{name} must have shape ({leading}, {lattice}) = {shape}, got {tuple(tensor.shape)}"
        )


def checked_prediction(logits: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
    """A network's logits and its image, which may hold integers, in the type to compute in."""
    if isinstance(image, Tensor) and not (image.is_floating_point() or image.is_complex()):
        image = image.float()
    dtype = checked_dtype(logits=logits, image=image)
    check_batch("logits", logits, "K")
    check_batch("image", image, "C")
    if logits.shape[1] == 1:
        raise ValueError(
            "logits must have a channel for each of 2 or more labels, got 1: for a network with a "
            "sigmoid, pass torch.cat([torch.zeros_like(logits), logits], dim=1)"
        )
    if len(image) != len(logits) or image.shape[2:] != logits.shape[2:]:
        raise ValueError(
            "image and logits must have the same shape except for their channels, which come "
            f"second, got {tuple(image.shape)} and {tuple(logits.shape)}"
        )
    return logits.to(dtype), image.to(dtype)
