"""Objects in unlabelled photos, model-labelled by SAM 2.1 (Ravi et al. 2024), to train strokes on.

Only about 90 training photos come with masks that people drew. These add some hundreds of objects.
"""

import functools
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

from gridcrf._atomic import atomic_write

KEPT_IN = Path(tempfile.gettempdir()) / "gridcrf-sam-objects"
MODEL = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # Half of SAM's own, which takes a quarter of the time.
PLACES = (0.17, 0.39, 0.61, 0.83)
# The GrabCut set takes these from the Berkeley set, so they are never trained on.
IN_GRABCUT = {
    *(21077, 24077, 37073, 65019, 69020, 86016, 106024, 124080, 124084, 153077, 153093),
    *(181079, 189080, 208001, 209070, 227092, 271008, 304074, 326038, 376043, 388016),
}


def photos(data: Path) -> list[Path]:
    berkeley = [p for p in sorted(data.glob("bsds_train/*")) if int(p.stem) not in IN_GRABCUT]
    kodak, coco = sorted(data.glob("kodak24/*")), sorted(data.glob("coco_objects/images/*"))
    return berkeley + kodak[12:] + coco[::2]


@functools.cache
def _network():
    from transformers import Sam2Config, Sam2Model

    config = Sam2Config.from_pretrained(MODEL)
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_config.image_size = [SIDE, SIDE]
    config.vision_config.backbone_feature_sizes = [[SIDE // n] * 2 for n in (4, 8, 16)]
    return Sam2Model.from_pretrained(MODEL, config=config).eval()


@torch.inference_mode()
def proposals(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Three masks for each point of a grid, as logits, and the IoU that SAM expects of each."""
    kept = KEPT_IN / f"{path.stem}.npz"
    if not kept.exists():
        rgb = cv2.resize(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), (SIDE, SIDE)) / 255
        standard = (rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        points = SIDE * torch.cartesian_prod(*[torch.tensor(PLACES)] * 2)[None, :, None]
        found = _network()(
            pixel_values=torch.tensor(standard, dtype=torch.float32).permute(2, 0, 1)[None],
            input_points=points,
            input_labels=torch.ones(points.shape[:-1], dtype=torch.long),
        )
        KEPT_IN.mkdir(exist_ok=True)
        with atomic_write(kept) as stream:
            np.savez(stream, found.pred_masks.flatten(0, 2).half(), found.iou_scores.flatten())
    with np.load(kept) as stored:
        return stored["arr_0"].astype(np.float32), stored["arr_1"]


def objects_in(path: Path) -> list[np.ndarray]:
    """The logits of the sure, whole objects: not the sky or the ground, nor parts of an object."""
    logits, scores = proposals(path)
    masks = logits > 0
    areas = masks.mean(axis=(1, 2))
    stability = (logits > 1).sum(axis=(1, 2)) / (1 + (logits > -1).sum(axis=(1, 2)))
    frame = np.mean([masks[:, -3], masks[:, 2], masks[:, :, 2], masks[:, :, -3]], axis=2).T
    is_object = (frame[:, 0] < 0.9) & (
        frame[:, 1:].sum(axis=1) < 0.3
    )  # It may stand on the bottom.
    is_sure = (scores > 0.35) & (stability > 0.7) & (areas > 0.008) & (areas < 0.65)
    kept: list[int] = []
    for i in np.argsort(-areas):
        is_part = any(masks[j][masks[i]].mean() > 0.7 for j in kept) if areas[i] else True
        if is_object[i] and is_sure[i] and not is_part:
            kept.append(i)
    return list(logits[kept])
