"""The `CRF` layer and `CRFLoss`."""

import pickle
import runpy

import numpy as np
import pytest

import gridcrf
from manual import ROOT, run_examples

torch = pytest.importorskip("torch")

from gridcrf.torch import CRF, CRFLoss  # noqa: E402

SHAPES = [(7, 11), (4, 5, 6)]


def prediction(shape, batch=2):
    torch.manual_seed(0)
    return torch.randn(batch, 3, *shape).double(), torch.rand(batch, 2, *shape).double()


def learned_layer(**settings):
    layer = CRF(3, **settings).double()
    for parameter in layer.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return layer


def two_labels(margin):
    return torch.stack([torch.zeros_like(margin), margin])[None]


def textbook_edges(image, distances):
    """Each edge of one picture: the index of its distance, its two pixels and its contrast."""
    shape = image.shape[1:]
    directions = [(0, 1), (1, 0), (1, 1), (1, -1)] if len(shape) == 2 else np.eye(3, dtype=int)
    for index, distance in enumerate(distances):
        for direction in directions:
            pairs = [(p, tuple(p + distance * np.array(direction))) for p in np.ndindex(shape)]
            pairs = [(p, q) for p, q in pairs if min(q) >= 0 and np.less(q, shape).all()]
            squares = [((image[:, *p] - image[:, *q]) ** 2).sum() for p, q in pairs]
            for (p, q), square in zip(pairs, squares, strict=True):
                yield index, p, q, square / (2 * np.mean(squares))


@pytest.mark.parametrize("shape", SHAPES)
def test_to_grid_has_the_documented_energy(shape):
    logits, image = prediction(shape, batch=1)
    layer = learned_layer()
    table, *logarithms = (parameter.detach().numpy() for parameter in layer.parameters())
    strength, sensitivity, floor = np.exp(logarithms) * [[2], [1], [0.1]]
    labels = np.random.default_rng(0).integers(3, size=shape)
    energy = -np.take_along_axis(logits[0].numpy(), labels[None], 0).sum()
    for i, p, q, contrast in textbook_edges(image[0].numpy(), layer.distances):
        weight = strength[i] * np.exp(-sensitivity[i] * contrast) + floor[i]
        energy += (table + table.T)[labels[p], labels[q]] / 2 * weight / {2: 24, 3: 18}[len(shape)]
    for crf in layer.to_grid(logits, image), layer.to_grid(logits[0], image[0]):
        assert crf.energy(labels) == pytest.approx(energy, abs=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_numba_solver_finds_the_layers_marginals(shape):
    logits, image = prediction(shape)
    layer = learned_layer(iterations=20)
    expected = layer(logits, image)[1].exp().detach().movedim(0, -1)
    pickled = pickle.dumps(layer.to_grid(logits[1], image[1]))
    assert b"torch" not in pickled
    found = gridcrf.solve(pickle.loads(pickled), "mean-field", max_iter=20, tol=0).marginals
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_grid_does_not_change_when_training_goes_on():
    logits, image = prediction((4, 5), batch=1)
    layer, labels = CRF(3), np.arange(20).reshape(4, 5) % 3
    crf = layer.to_grid(logits.float(), image.float())
    before = crf.energy(labels)
    layer.table.data += 1
    assert crf.energy(labels) == before


@pytest.mark.parametrize("batch", [2, 3])
def test_to_grid_refuses_several_pictures(batch):
    logits, _ = prediction((4, 5), batch)
    with pytest.raises(ValueError, match="one picture"):
        CRF(3).to_grid(logits, logits)


def test_a_new_layer_never_overrules_a_confident_network():
    torch.manual_seed(0)
    specks = torch.rand(24, 24) < 0.02
    logits = two_labels(torch.where(specks, 2.2, -20))  # 90% sure of each speck
    assert torch.equal(CRF(2)(logits, torch.zeros(1, 1, 24, 24)).argmax(1)[0].bool(), specks)


def test_a_new_layer_keeps_a_doubtful_thin_line_that_the_image_shows():
    torch.manual_seed(0)
    line = torch.zeros(32, 32)
    line[:, 15] = 1
    logits, noise = two_labels(3.4 * line - 3), 0.05 * torch.randn(1, 1, 32, 32)
    assert torch.equal(CRF(2)(logits, line + noise).argmax(1)[0], line.long())
    assert not CRF(2)(logits, noise).argmax(1).any()


def test_a_new_layer_moves_an_outline_six_pixels_to_the_images_edge():
    columns = torch.arange(48).expand(32, 48)
    image, logits = (columns >= 24)[None, None], two_labels(torch.where(columns >= 18, 0.1, -2))
    assert torch.equal(CRF(2)(logits, image).argmax(1), image[0].long())
    assert CRF(2, distances=[1])(logits, image).argmax(1)[0, :, 20].all()


@pytest.mark.parametrize("shape", SHAPES)
def test_the_layers_gradients_equal_finite_differences(shape):
    logits, image = prediction(shape)
    layer = learned_layer(distances=[1, 3], iterations=2)
    names = dict(layer.named_parameters())

    def function(logits, image, *values):
        parameters = dict(zip(names, values, strict=True))
        return torch.func.functional_call(layer, parameters, (logits, image))

    tensors = logits.requires_grad_(), image.requires_grad_(), *names.values()
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_loss_is_the_documented_sum(shape):
    logits, image = prediction(shape)
    total = 0
    for marginals, picture in zip(logits.softmax(1).numpy(), image.numpy(), strict=True):
        for _, p, q, contrast in textbook_edges(picture, [1, 5]):
            total += np.exp(-3 * contrast) * (1 - marginals[:, *p] @ marginals[:, *q])
    loss = CRFLoss(distances=[1, 5], sensitivity=3)
    assert loss(logits, image).item() == pytest.approx(total / (2 * np.prod(shape)))
    tensors = logits.requires_grad_(), image.requires_grad_()
    assert torch.autograd.gradcheck(loss, tensors, fast_mode=True)


def test_the_loss_spreads_two_clicks_to_the_images_edge():
    torch.manual_seed(0)
    truth = (torch.arange(24) >= 6).long().expand(1, 12, 24)
    image = truth + 0.02 * torch.randn(1, 1, 12, 24)
    margin = torch.zeros(12, 24)
    margin[5, 1], margin[5, 22] = -5, 5
    logits = two_labels(margin).requires_grad_()
    optimiser = torch.optim.SGD([logits], lr=300)
    for _ in range(20):
        optimiser.zero_grad()
        CRFLoss()(logits, image).backward()
        optimiser.step()
    assert torch.equal(logits.argmax(1), truth)


@pytest.mark.parametrize("module", [CRF(3), CRFLoss()], ids=repr)
def test_the_images_range_and_type_do_not_matter(module):
    logits, image = prediction((7, 11))
    pixels = (255 * image).to(torch.uint8)
    torch.testing.assert_close(module(logits, pixels), module(logits, pixels.double() / 1e4 - 3))


@pytest.mark.parametrize("module", [CRF(3), CRFLoss()], ids=repr)
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 4), (1, 2, 2)])
@pytest.mark.parametrize("batch", [0, 1])
def test_tiny_flat_or_no_pictures_give_finite_gradients(module, shape, batch):
    logits, image = prediction(shape, batch)
    tensors = logits.requires_grad_(), image.fill_(1).requires_grad_()
    result = module(*tensors)
    result.sum().backward()
    assert result.isfinite().all() and logits.grad.isfinite().all()
    assert image.grad is None or image.grad.isfinite().all()


def test_the_pages_examples_run():
    assert run_examples(ROOT / "docs" / "torch.md")["labels"].shape == (64, 64)


def test_the_example_runs(capsys):
    main = runpy.run_path(str(ROOT / "examples" / "train_with_crf.py"))["main"]
    main.__globals__.update(STEPS=30, BATCH=2)
    main()
    ious = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(ious) == 5 and min(ious) > 0.6  # One label everywhere scores 0.5 at best.
