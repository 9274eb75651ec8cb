"""A network from a folder, from Hugging Face's cache, or by a download that is announced."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from gridcrf._extras import require_extra

SHORT_NAMES = {"sam2": "facebook/sam2.1-hiera-tiny", "dinov2": "facebook/dinov2-small"}
# For each kind of network, the `model_type`s that it may have, with their classes in transformers.
_ARCHITECTURES = {
    "DINOv2": {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel"},
    "SAM 2": {"sam2": "Sam2Model", "sam2_video": "Sam2Model"},
}
_FILES = "config.json", "model.safetensors"


def load_network(name: str | os.PathLike[str], kind: str) -> Any:
    """A "DINOv2" or "SAM 2" network, ready for inference. Processes keep it."""
    require_extra("pretrained", os.fspath(name))
    return _load(SHORT_NAMES.get(os.fspath(name), os.fspath(name)), kind)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the notes and progress bars of transformers. Its settings are then put back."""
    logging = import_module("transformers.utils.logging")
    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


@functools.lru_cache(maxsize=2)
def _load(source: str, kind: str) -> Any:
    import huggingface_hub
    import transformers

    try:
        is_here = Path(source).is_dir() or all(
            isinstance(huggingface_hub.try_to_load_from_cache(source, file), str) for file in _FILES
        )
        if not is_here:
            print(f"Downloading {source} from Hugging Face. It is kept for later.", file=sys.stderr)
        with _quietly():
            # A class of another architecture would load the weights that fit, and drop the rest.
            config, _ = transformers.PretrainedConfig.get_config_dict(
                source, local_files_only=is_here
            )
            class_name = _ARCHITECTURES[kind].get(found := config.get("model_type"))
            if class_name is None:
                raise ValueError(f"it is not {kind}, since its model_type is {found!r}")
            network, report = getattr(transformers, class_name).from_pretrained(
                source, local_files_only=is_here, use_safetensors=True, output_loading_info=True
            )
    except Exception as error:  # The hub's client, the cache and the readers all have their own.
        cause = str(error).strip().partition("\n")[0]
        raise OSError(f"cannot load the network {source}: {cause}") from error
    if report["missing_keys"]:  # transformers would fill them with random numbers.
        raise OSError(f"cannot load the network {source}: it does not hold a {class_name}")
    return network.eval().requires_grad_(False)
