"""What all of `gridcrf.torch` shares: precision, devices, compiling and errors."""

import pytest

torch = pytest.importorskip("torch")

from gridcrf.torch import CRF, CRFLoss, gaussian_mean, mean_field  # noqa: E402

SIDES = [(0, 1), (1, 0)]
# Each takes (N, 3, H, W) values and a positive (N, 2, H, W) tensor.
CALLS = {
    "mean_field": lambda x, y: mean_field(x, y[0, 0, :3, :3], y, SIDES, 2),
    "gaussian_mean": lambda x, y: gaussian_mean(x, y[:, :1], y, SIDES, torch.stack([y, -y, y], 2)),
    "CRF": CRF(3, distances=[1], iterations=1),
    "CRFLoss": CRFLoss(distances=[1], sensitivity=1),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def inputs():
    """Multiples of 1/8, which half precision holds exactly."""
    torch.manual_seed(0)
    return torch.randint(-8, 8, (2, 3, 5, 6)) / 8, torch.randint(1, 9, (2, 2, 5, 6)) / 8


def result_and_gradients(call, *tensors):
    tensors = [tensor.detach().requires_grad_() for tensor in tensors]
    result = call(*tensors)
    return result, *torch.autograd.grad(result.square().sum(), tensors)


@each_call
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_under_autocast_it_computes_in_float32(call, dtype):
    expected, *gradients = result_and_gradients(call, *inputs())
    halves = [tensor.to(dtype) for tensor in inputs()]
    found, *found_gradients = result_and_gradients(torch.autocast("cpu", dtype)(call), *halves)
    torch.testing.assert_close(found, expected)
    for found, expected in zip(found_gradients, gradients, strict=True):
        torch.testing.assert_close(found.float(), expected, rtol=0, atol=expected.abs().max() / 50)


@pytest.mark.parametrize("name", ["gaussian_mean", "CRF", "CRFLoss"])  # The layer calls mean_field.
def test_it_compiles_to_one_graph(name):
    """This backend traces both passes as the default one does, but needs no C++ compiler."""
    call = CALLS[name]
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    expected = result_and_gradients(call, *inputs())
    torch.testing.assert_close(result_and_gradients(compiled, *inputs()), expected)


@each_call
def test_the_memory_format_does_not_matter(call):
    others = [tensor.contiguous(memory_format=torch.channels_last) for tensor in inputs()]
    expected = result_and_gradients(call, *inputs())
    torch.testing.assert_close(result_and_gradients(call, *others), expected)


@pytest.mark.parametrize("name", CALLS)
def test_it_stays_on_the_inputs_device(name):
    """The meta device has no values, and like a GPU it refuses to mix with tensors on the CPU."""
    call = CRF(3).to("meta") if name == "CRF" else CALLS[name]
    found = result_and_gradients(call, *(tensor.to("meta") for tensor in inputs()))
    assert all(tensor.is_meta for tensor in found)


@each_call
@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (torch.Tensor.long, TypeError, "must be a floating-point tensor, got torch.int64"),
        (lambda x: x.to("meta"), ValueError, "one device, got .* on meta, .* on cpu"),
        (lambda x: x[:1], ValueError, "shape"),
    ],
)
def test_a_bad_first_argument_is_named(call, spoil, error, message):
    x, y = inputs()
    with pytest.raises(error, match=message):
        call(spoil(x), y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: mean_field(x[0], torch.eye(3), y, SIDES), r"unary .* \(N, K, H, W\)"),
        (lambda x, y: mean_field(x, torch.eye(2), y, SIDES), r"pairwise .* \(3, 3\)"),
        (lambda x, y: mean_field(x, torch.eye(3), x, SIDES), r"weights .* \(2, 2, 5, 6\)"),
        (lambda x, y: mean_field(x, torch.eye(3), y, [(0, 1), (0, -1)]), "each edge once"),
        (lambda x, y: mean_field(x, torch.eye(3), y, SIDES, -1), "iterations must be at least 0"),
        (lambda x, y: mean_field(x.numpy(), torch.eye(3), y, SIDES), "unary must be a torch"),
        (lambda x, y: gaussian_mean(x, y, y, SIDES), r"precision .* \(N, 1, H, W\)"),
        (lambda x, y: gaussian_mean(x, y[:, :1], y, SIDES, y), r"\(N, D, C, H, W\)"),
        (lambda x, y: gaussian_mean(x, y[:, :1], y, [(0, 0, 1)]), "offsets must have 2 numbers"),
        (lambda x, y: CRF(2)(x, y), "the layer's 2 labels"),
        (lambda x, y: CRF(3)(x, y.movedim(1, -1)), "channels, which come second"),
        (lambda x, y: CRF(3).to("meta")(x, y), "logits on cpu, layer on meta"),
        (lambda x, y: CRFLoss()(x[:, :1], y), "network with a sigmoid"),
        (lambda x, y: CRF(1), "n_labels must be at least 2"),
        (lambda x, y: CRF(2, distances=3), "distances must be a list"),
        (lambda x, y: CRFLoss(distances=[1, 1]), "different numbers"),
        (lambda x, y: CRFLoss(sensitivity=-1), "sensitivity must be at least 0"),
    ],
)
def test_errors_say_what_was_expected(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(*inputs())
