"""FMLP training.

An ensemble of small networks trains several times as fast as in PyTorch.

An ensemble of 16 networks (two layers of 16 units, 4 factors) learns the accuracies of the SVM tuning table
from its hyperparameters and an indicator of the 50 data sets. The peer is the same ensemble from the same
weights in PyTorch: all members in batched products, plain SGD, float32, at the fastest of the batch sizes 16,
64 and 256. Both see the same rows. fastls takes a step for each row and PyTorch one for each batch, so the
answers are compared as the outputs of the untrained networks, and then as training errors.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.harness import THREADS, Figure, Race, close, race, seconds
from fastls.fmlp._ensemble import Ensemble, Rows

PEERS = ["torch"]
Floats = NDArray[np.float32]

BATCH_SIZES = (16, 64, 256)
FIRST_RATE, LAST_RATE = 0.05, 0.002
# A batch's mean gradient bears a longer step than one row's.
BATCH_RATE_FACTOR = 4


def svm_table(folder: str) -> tuple[Floats, NDArray[np.int64], Floats]:
    """The hyperparameters within ±1.5, each row's data set, and the scores within ±1 on each data set."""
    import pandas as pd

    frame = pd.read_csv(Path(folder) / "tuning" / "svm.csv")
    numbers = pd.DataFrame({"C": np.log(frame.C), "gamma": np.log(frame.gamma), "degree": frame.degree})
    numbers = 3 * (numbers - numbers.min()) / (numbers.max() - numbers.min()) - 1.5
    X = np.hstack([pd.get_dummies(frame.kernel), numbers.fillna(0)]).astype(np.float32)
    y = frame.groupby("dataset").accuracy.transform(lambda s: 2 * (s - s.min()) / (s.max() - s.min()) - 1)
    return X, pd.factorize(frame.dataset)[0], y.to_numpy(np.float32)


def torch_weights(ensemble: Ensemble) -> list[Any]:
    """b, w and v of the first layer, then b and w of the others, each with the members first."""
    import torch

    members = [[array for layer in ensemble.member(m) for array in layer] for m in range(ensemble.n_members)]
    stacked = [np.stack(arrays) for arrays in zip(*members, strict=True)]
    # With the factors ahead of the units, their sums run over contiguous memory.
    stacked[2] = stacked[2].swapaxes(2, 3).copy()
    return [torch.tensor(array, requires_grad=True) for array in stacked]


def torch_forward(weights: list[Any], x: Any) -> Any:
    import torch

    b, w, v, *others = weights
    sums = (x @ v.flatten(2)).unflatten(2, v.shape[2:])
    a = b[:, None] + x @ w + 0.25 * ((sums * sums).sum(2) - (x * x) @ (v * v).sum(2))
    for b, w in zip(others[::2], others[1::2], strict=True):
        a = torch.baddbmm(b[:, None], torch.nn.functional.softsign(a), w)
    return a[..., 0]


def torch_train(start: Ensemble, X: Any, y: Any, visits: Any, batch_size: int) -> list[Any]:
    import torch

    weights = torch_weights(start)
    batches = visits.split(batch_size)
    for rows, rate in zip(batches, np.linspace(FIRST_RATE, LAST_RATE, len(batches)), strict=True):
        loss = 0.5 * (torch_forward(weights, X[rows]) - y[rows]).square().sum() / len(rows)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            torch._foreach_add_(weights, gradients, alpha=-BATCH_RATE_FACTOR * rate)
    return weights


def training(quick: bool) -> Iterator[Race | Figure]:
    folder = os.environ.get("FASTLS_REFERENCE_DATA")
    if not folder:
        return
    import torch

    torch.set_num_threads(THREADS)
    X, datasets, y = svm_table(folder)
    rows, indicators = Rows(X, datasets), np.eye(datasets.max() + 1, dtype=np.float32)[datasets]
    dense, targets = torch.tensor(np.hstack([X, indicators])), torch.tensor(y)
    start = Ensemble(dense.shape[1], seed=0)
    close(1e-5)(start.outputs(rows).T, torch_forward(torch_weights(start), dense).detach().numpy())
    visits = np.random.default_rng(0).integers(0, len(y), 25_600 if quick else 102_400)

    def ours() -> Ensemble:
        ensemble = start.copy()
        ensemble.train(rows, y, visits, FIRST_RATE, LAST_RATE)
        return ensemble

    def agree(ensemble: Ensemble, weights: list[Any]) -> str:
        outputs = ensemble.outputs(rows).T, torch_forward(weights, dense).detach().numpy()
        error, peer_error = (np.sqrt(np.mean((each.mean(axis=0) - y) ** 2)) for each in outputs)
        if not error <= peer_error:
            raise AssertionError(f"the RMSE is {error:.3f}, and the peer's is {peer_error:.3f}")
        return f"RMSE {error:.2f} against {peer_error:.2f}"

    theirs = partial(torch_train, start, dense, targets)
    trials = {size: partial(theirs, torch.tensor(visits[:2560]), size) for size in BATCH_SIZES}
    best = min(trials, key=lambda size: min(seconds(trials[size]) for _ in range(2)))
    peer = f"PyTorch, batches of {best}"
    case = f"16 FMLPs, {len(visits):,} rows"
    (row,) = race(
        case, ours, {peer: partial(theirs, torch.tensor(visits), best)}, agree=agree, targets={peer: 15}
    )
    yield row
    for name, time in (("fastls", row.seconds), ("PyTorch", row.peer_seconds)):
        yield Figure(
            f"Member-examples a second, {name}", len(visits) * start.n_members / time / 1e6, "million"
        )


PARTS = {"training": training}
