"""The loop that trains every network here. It can be stopped, and goes on from its checkpoint."""

import functools
import json
import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import torch

_STEPS_BETWEEN_CHECKPOINTS = 250


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised steps (Jordan et al., 2024), which needs fewer steps than Adam.

    PyTorch's own version multiplies in bfloat16, which is very slow on most CPUs.
    """

    def __init__(self, matrices, rate, momentum=0.95, decay=0.03):
        super().__init__(matrices, {"lr": rate, "momentum": momentum, "decay": decay})

    @torch.no_grad()
    def step(self):
        [group] = self.param_groups
        for matrix in (each for each in group["params"] if each.grad is not None):
            velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
            velocity.lerp_(matrix.grad, 1 - group["momentum"])
            direction = _orthogonalised(matrix.grad.lerp(velocity, group["momentum"]))
            matrix *= 1 - group["lr"] * group["decay"]
            matrix -= group["lr"] * 0.2 * max(matrix.shape) ** 0.5 * direction  # As far as Adam.


def _orthogonalised(matrix):
    """Newton-Schulz iterations bring all the singular values near to 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def train(parameters, losses, steps, checkpoint: Path, rate):
    """Minimise the sum of `losses(rng)`, a generator that yields the loss of each new batch.

    Matrices of more than a few rows and columns are moved by Muon, and the rest by Adam.
    """
    torch.set_flush_denormal(True)
    large = [p for p in parameters.values() if p.ndim == 2 and min(p.shape) >= 16]
    small = [p for p in parameters.values() if not any(p is other for other in large)]
    optimisers = [
        Muon(large, rate),
        torch.optim.AdamW(small, rate, betas=(0.9, 0.99), weight_decay=0),
    ]
    done, usual_norm = 0, 10.0
    if checkpoint.exists():
        done, usual_norm, values, states = torch.load(checkpoint)
        parameters.load_state_dict(values)
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict(state)

    history = []
    for step, loss in zip(range(done, steps), losses(np.random.default_rng(done)), strict=False):
        loss.backward()
        # One odd picture must not undo the rest.
        norm = float(torch.nn.utils.clip_grad_norm_(parameters.values(), 2 * usual_norm))
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 100, 1 - step / steps)
            if np.isfinite(norm):
                optimiser.step()
            optimiser.zero_grad()
        if np.isfinite(norm):
            usual_norm += 0.05 * (min(norm, 2 * usual_norm) - usual_norm)
            history.append(loss.item())
        if (step + 1) % _STEPS_BETWEEN_CHECKPOINTS == 0 or step + 1 == steps:
            states = [optimiser.state_dict() for optimiser in optimisers]
            partial = checkpoint.with_suffix(".partial")
            torch.save((step + 1, usual_norm, parameters.state_dict(), states), partial)
            partial.replace(checkpoint)
            print(
                f"{step + 1}: loss {np.mean(history):.4f}, {time.process_time():.0f} s", flush=True
            )
            history.clear()


def stored_pool(make, count, folder: Path, precise=()):
    """An array for each field of the examples that `count` calls of `make(rng)` yield.

    They are made once and kept on disk: in float16, except for the fields named in `precise`.
    """
    index = folder / "fields.json"
    if not index.exists():
        folder.mkdir(parents=True, exist_ok=True)
        generators = (np.random.default_rng([seed, *folder.name.encode()]) for seed in range(count))
        with ExitStack() as stack:
            opened = functools.cache(lambda name: stack.enter_context((folder / name).open("wb")))
            for example in chain.from_iterable(map(make, generators)):
                fields = {}
                for name, array in example._asdict().items():
                    values = torch.from_numpy(np.array(array, np.float32, order="C"))
                    values = (values if name in precise else values.half()).numpy()
                    opened(name).write(values.data)
                    fields[name] = values.dtype.name, values.shape
        index.write_text(json.dumps(fields))
        print(f"{folder.name}: {count} shots, {time.process_time():.0f} s", flush=True)
    return [
        np.memmap(folder / name, dtype, "c").reshape(-1, *shape)
        for name, (dtype, shape) in json.loads(index.read_text()).items()
    ]


def export(parameters, path):
    halves = {name: value.detach().numpy().astype(np.float16) for name, value in parameters.items()}
    np.savez_compressed(path, **halves)
