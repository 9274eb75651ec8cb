"""Train a small network through a CRF layer, and from scribbles with a CRF loss.

    python examples/train_with_crf.py

It needs the `torch` extra, draws its own pictures, and takes half a minute on one CPU core.
"""

import torch
from torch import nn
from torch.nn import functional

import gridcrf
from gridcrf.torch import CRF, CRFLoss

STEPS, BATCH, SIDE = 300, 8, 48
UNLABELLED = -100  # What cross_entropy ignores.


def pictures(count):
    """Reddish blobs on a noisy background, with their masks and a few strokes deep inside each."""
    height = functional.interpolate(torch.randn(count, 1, 4, 4), size=SIDE, mode="bicubic")
    masks = (height[:, 0] > 0).long()
    background = 0.3 * torch.randn(count, 3, 1, 1)
    tint = torch.tensor([1.0, 0, -1]).view(3, 1, 1) + 0.3 * torch.randn(count, 3, 1, 1)
    images = background + tint * masks[:, None] + 0.2 * torch.randn(count, 3, SIDE, SIDE)
    is_drawn = (height[:, 0].abs() > 1) & (torch.arange(SIDE) % 16 == 8)
    return images, masks, masks.masked_fill(~is_drawn, UNLABELLED)


def new_network():
    """Like many segmentation networks, it predicts at a quarter of the picture's size."""
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 16, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 2, 3, padding=1),
        nn.Upsample(scale_factor=4, mode="bilinear"),
    )


def train_on_masks(layer=None):
    network = new_network()
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)
    if layer is not None:
        optimiser.add_param_group({"params": layer.parameters(), "lr": 3e-2})
    for _ in range(STEPS):
        images, masks, _ = pictures(BATCH)
        logits = network(images)
        if layer is not None:
            logits = layer(logits, images)
        optimiser.zero_grad()
        functional.cross_entropy(logits, masks).backward()
        optimiser.step()
    return network


def train_on_scribbles(regulariser=None):
    network = new_network()
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)
    for step in range(STEPS):
        images, _, scribbles = pictures(BATCH)
        logits = network(images)
        loss = functional.cross_entropy(logits, scribbles)
        if regulariser is not None:
            # Its weight starts at 0, so that the scribbles decide first which region is which.
            loss = loss + 4 * min(2 * step / STEPS, 1) * regulariser(logits, images)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return network


def main():
    torch.manual_seed(1)
    images, masks, _ = pictures(32)  # Never trained on.

    def report(name, labels):
        iou = (labels & masks).sum() / (labels | masks).sum()
        print(f"{name:<40}IoU {iou:.3f}", flush=True)

    report("masks, the network alone", train_on_masks()(images).argmax(1))

    layer = CRF(n_labels=2)
    logits = train_on_masks(layer)(images)
    report("masks, trained with the layer", layer(logits, images).argmax(1))

    # Any solver can decode the model that was learned.
    models = map(layer.to_grid, logits, images)
    labels = [torch.tensor(gridcrf.solve(crf, "max-product").labels) for crf in models]
    report("the same, decoded by max-product", torch.stack(labels))

    report("scribbles, cross-entropy alone", train_on_scribbles()(images).argmax(1))
    report("scribbles, with CRFLoss", train_on_scribbles(CRFLoss())(images).argmax(1))


if __name__ == "__main__":
    main()
