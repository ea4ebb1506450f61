"""How long and how fast `FMLPRegressor` trains.

Each member holds out an eighth of the rows. So every row trains most members and validates the others, and a
small table loses no data to early stopping.
"""

import numpy as np
from numpy.typing import NDArray

from fastls._output._progress import Progress
from fastls.fmlp._ensemble import GROUP, Ensemble, Rows

# High enough to leave the plateau where the factors are still near zero. A step that would overshoot is cut.
FIRST_RATE = 0.12
# The rate falls by this factor whenever the held-out error stalls, and training ends after so many stages.
_SLOWDOWN, _STAGES = 3.0, 4
# A stall is this many rounds that fail to lower the error by this share.
_PATIENCE, _GAIN = 4, 0.01
# A round is an epoch, within these bounds on its steps: long enough to tell progress from noise, and short
# enough that a long table is not read more often than it helps.
_ROUND_STEPS = (1000, 50_000)
# Bounds the time on a target with no noise, whose error never stops falling.
_STAGE_ROUNDS = 40
# Enough to compare two rounds, at a fraction of a round's cost.
_VALIDATION_ROWS = 10_000
# With fewer rows a member's held-out error says nothing, and it can spare none.
_FEWEST_ROWS = 2 * GROUP
# Over the first so many rows of a stream, the rate falls by √2.
_SLOWING_ROWS = 1000


def _draws(rng: np.random.Generator, odds: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Rows in random order, each as often as its share of the cumulative `odds` says, to within one."""
    points = (np.arange(count) + rng.random()) * (odds[-1] / count)
    return rng.permutation(
        np.searchsorted(odds[:-1], np.minimum(points, np.nextafter(odds[-1], 0)), side="right")
    )


def _odds(weights: NDArray[np.float64] | None, n_rows: int) -> NDArray[np.float64]:
    return np.cumsum(np.ones(n_rows) if weights is None else weights)


def train_one_epoch(
    ensemble: Ensemble,
    rows: Rows,
    y: NDArray[np.float32],
    weights: NDArray[np.float64] | None,
    rate: float,
    rng: np.random.Generator,
) -> tuple[Ensemble, float]:
    """A trained copy, and the rate that it ended with, which falls as 1 / √rows."""
    ensemble = ensemble.copy()
    last_rate = (rate**-2 + len(y) / _SLOWING_ROWS / FIRST_RATE**2) ** -0.5
    ensemble.train(rows, y, _draws(rng, _odds(weights, len(y)), len(y)), rate, last_rate)
    return ensemble, last_rate


def train_until_stalled(
    ensemble: Ensemble,
    rows: Rows,
    y: NDArray[np.float32],
    weights: NDArray[np.float64] | None,
    rng: np.random.Generator,
) -> tuple[Ensemble, float]:
    """The ensemble at its lowest held-out error, and the rate that training ended with."""
    odds = _odds(weights, len(y))
    counted = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    steps = int(np.clip(len(counted), *_ROUND_STEPS))
    last_rate = FIRST_RATE / _SLOWDOWN ** (_STAGES - 1)
    if len(counted) < _FEWEST_ROWS:
        ensemble.train(rows, y, _draws(rng, odds, steps), FIRST_RATE, last_rate)
        return ensemble, last_rate

    counted = rng.permutation(counted)
    held_out = np.zeros(len(y), np.uint8)
    held_out[counted] = np.arange(len(counted)) % GROUP
    checked = counted[held_out[counted] < ensemble.n_members][:_VALIDATION_ROWS]
    judges = np.arange(ensemble.n_members) % GROUP == held_out[checked, None]
    importance = judges / judges.sum(axis=1, keepdims=True)
    if weights is not None:
        importance *= weights[checked, None]

    def error(candidate: Ensemble) -> float:
        return float((importance * (candidate.outputs(rows, checked) - y[checked, None]) ** 2).sum())

    best, lowest = ensemble, np.inf
    with Progress("FMLP", None, "round") as progress:
        for stage in range(_STAGES):
            ensemble, rate = best.copy(), FIRST_RATE / _SLOWDOWN**stage
            mark, stalled = lowest, 0
            for _ in range(_STAGE_ROUNDS):
                ensemble.train(rows, y, _draws(rng, odds, steps), rate, rate, held_out=held_out)
                progress.advance(note=f"stage {stage + 1} of {_STAGES}")
                found = error(ensemble)
                if found < lowest:
                    best, lowest = ensemble.copy(), found
                mark, stalled = (found, 0) if found < (1 - _GAIN) * mark else (mark, stalled + 1)
                if stalled == _PATIENCE:
                    break
    return best, last_rate
