"""Learning-curve extrapolation. It decides pruning, and gives pruned trials a score.

The trials of one study mostly converge to about the same loss, each at its own speed. So a curve's height
above the lowest loss of the incumbent (the best trial so far) is modelled as

    height(t) = amplitude · shape(t) + spread · drift(t) + misfit(t) + noise

- The shape is the incumbent's curve, rescaled in time, or a plain decay. The first carries over what
  trials share, such as a warm-up, a drop of the learning rate or a hard fold.
- The drift is a Gaussian process that grows with time, with a positive mean: overfitting, or a worse limit.
- The misfit is a smooth error in proportion to the height, since no shape is exact.

Given a shape, a spread and a noise level, all of this is Gaussian. The forecast is the mixture over a grid
of the three, weighted by their evidence. Nothing has units, and noise widens the forecast, so noisy curves
are pruned later. The priors are rounded maximum-likelihood values on curves of boosting and of networks.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

from fastls.tune.space._dimensions import Array

# A trial is pruned when its probability of beating the incumbent is below this. 0.06 to 0.15 did equally
# well.
MIN_CHANCE = 0.1
# Fewer reports show no curvature.
MIN_REPORTS = 3
# Past this share of the steps, the exact score is worth more than the steps that pruning would save.
MAX_PRUNED_SHARE = 0.75
# Reports are averaged in so many bins, which bounds the time of a forecast.
N_BINS, N_INCUMBENT_BINS = 12, 16

# The speeds of the incumbent's curve, and the standard deviation of their logarithm.
SPEEDS, SPEED_SD = 2 ** np.arange(-6, 4.1, 1 / 3), 1.5
# The time constants of the plain decays, as shares of the whole run.
TIME_CONSTANTS = 2 ** np.arange(-7, 4.1, 0.5)
# Prior probabilities: a plain decay, the incumbent's smoothed curve at some speed, and its raw curve.
SHAPE_PRIORS = (0.5, 0.4, 0.1)
# The amplitude's mean and standard deviation. A decay's is a share of the largest height.
DECAY_AMPLITUDE, INCUMBENT_AMPLITUDE = (0.5, 0.5), (1.0, 0.15)
# The typical spread, as a share of the incumbent's range, and the drift's mean at the end.
SPREAD, DRIFT_MEAN = 0.025, 0.6
# The misfit's share of the height so far and at the end, and the change of log time over which it persists.
MISFIT, END_MISFIT, MISFIT_LENGTH = 0.07, 0.2, 0.5
# The grid of spreads and noise levels, in standard deviations of their logarithms, and those deviations.
_SPREAD_STEPS, _NOISE_STEPS = np.mgrid[-2:4, -1.5:2:1.5].reshape(2, -1)
SPREAD_SD, NOISE_SD = 1.2, 1.5

# As shares of the incumbent's range: the least noise, and the height beyond which a curve has diverged.
MIN_NOISE, MAX_HEIGHT = 1e-4, 1e4


class Curve(NamedTuple):
    """A trial's finite reports as losses, at times that count from 1."""

    times: Array
    losses: Array
    # The time of the last report if that is not finite, and else 0.
    diverged_at: float

    @classmethod
    def of(cls, reports: Mapping[int, float], sign: float) -> "Curve":
        """`sign` makes higher reports better."""
        times = np.fromiter(reports, float, len(reports)) + 1
        order = times.argsort()
        losses = -sign * np.fromiter(reports.values(), float, len(reports))[order]
        finite = np.isfinite(losses)
        return cls(times[order][finite], losses[finite], 0.0 if finite[-1] else float(times.max()))


class Forecast(NamedTuple):
    """The probability of beating the incumbent, and the mean and standard deviation of the excess loss."""

    chance: float
    shortfall: float
    deviation: float


class Incumbent:
    """The best trial's curve, against which others are pruned. It is small enough to pickle with a trial.

    Attributes
    ----------
    end : the time at which a trial is expected to end
    by_peak : whether a trial's score is its best report, and not its last
    """

    def __init__(self, curve: Curve, sign: float, end: float, by_peak: bool) -> None:
        self.curve, self.sign, self.end, self.by_peak = curve, sign, end, by_peak
        # One wild report, as the first often is, must not set the scale.
        lowest, highest = np.sort(curve.losses / 2)[[0, -2 if len(curve.losses) > 2 * MIN_REPORTS else -1]]
        self._origin, self._unit = lowest, float(highest - lowest or abs(lowest) or 1.0)
        self._heights = self._scaled(curve)
        bins = _Bins(curve.times, N_INCUMBENT_BINS)
        times, heights = bins.mean(curve.times), bins.mean(self._heights)
        self._floor = heights.min()
        self._goal = 0.0 if by_peak else heights[-1] - self._floor
        # Extrapolate back to time 0, for slower trials that have not reached the incumbent's first report.
        start = heights[0] + times[0] * (heights[0] - heights[1]) / (times[1] - times[0]) if bins.n > 1 else 0
        self._smooth = np.append(0, times), np.append(max(start, heights[0]), heights) - self._floor
        self._noise = _noise_of(self._heights)

    def rules_out(self, curve: Curve) -> bool:
        """Whether the trial of this curve is unlikely to give a new best score."""
        if self.by_peak and curve.losses.min(initial=math.inf) <= self.curve.losses.min():
            return False
        if curve.diverged_at:
            return bool(curve.diverged_at >= self.curve.times[0])
        if len(curve.losses) < MIN_REPORTS or curve.times[-1] > MAX_PRUNED_SHARE * self._end_of(curve):
            return False
        return self.forecast(curve).chance < MIN_CHANCE

    def forecast(self, curve: Curve) -> Forecast:
        """Where the curve will end; for `by_peak`, how low it will have been by then."""
        end, bins = self._end_of(curve), _Bins(curve.times, N_BINS)
        later = np.linspace(curve.times[-1], end, 4)[1:] if self.by_peak else np.array([end])
        times, n = np.append(bins.mean(curve.times), later), bins.n
        scaled = self._scaled(curve)
        heights = bins.mean(scaled) - self._floor
        raw = bins.mean(np.interp(curve.times, self.curve.times, self._heights)) - self._floor
        shapes, amplitudes, log_chances = self._shapes(times, end, raw, max(np.abs(heights).max(), 1.0))
        noise = math.sqrt(self._noise * max(self._noise, _noise_of(scaled)))
        drifts, covariances = self._deviations(times, end, heights, noise, bins.counts)

        # From here on the axes are (spread and noise, time, shape). First whiten what is known.
        R = np.linalg.inv(np.linalg.cholesky(covariances[:, :n, :n]))
        known, cross = R @ shapes[:n], (R @ covariances[:, :n, n:]).swapaxes(1, 2)
        residuals = R @ (heights - drifts[:, :n])[..., None] - known * amplitudes[0]
        # Then integrate out the amplitude, a linear regression with one coefficient.
        precisions = amplitudes[1] ** -2 + (known * known).sum(axis=1, keepdims=True)
        changes = (known * residuals).sum(axis=1, keepdims=True) / precisions
        misfits = (residuals * residuals).sum(axis=1, keepdims=True) - changes**2 * precisions
        priors = np.log(R.diagonal(axis1=1, axis2=2)).sum(axis=1) - (_SPREAD_STEPS**2 + _NOISE_STEPS**2) / 2
        evidence = -(misfits + np.log(precisions * amplitudes[1] ** 2)) / 2
        weights = softmax(evidence + log_chances + priors[:, None, None])

        left, unexplained = shapes[n:] * (amplitudes[0] + changes), shapes[n:] - cross @ known
        means = left + drifts[:, n:, None] + cross @ (residuals - known * changes) - self._goal
        variances = (covariances.diagonal(axis1=1, axis2=2)[:, n:] - (cross * cross).sum(axis=2))[..., None]
        variances = np.maximum(variances, 0) + unexplained**2 / precisions + (END_MISFIT * left) ** 2
        chances = (weights * ndtr(-means / np.sqrt(variances + MIN_NOISE**2))).sum(axis=(0, 2))
        at = chances.argmax()
        weights, means, variances = weights[:, 0], means[:, at], variances[:, at]
        mean = (weights * means).sum()
        deviation = math.sqrt((weights * (variances + (means - mean) ** 2)).sum())
        if self.by_peak:
            mean, deviation = min(mean, scaled.min()), min(deviation, abs(scaled.min()))
        return Forecast(float(chances[at]), 2 * self._unit * float(mean), 2 * self._unit * float(deviation))

    def _shapes(self, times: Array, end: float, raw: Array, largest: float) -> tuple[Array, Array, Array]:
        """A column for each shape, its amplitude's mean and standard deviation, and its log chance."""
        x = times[:, None] / (TIME_CONSTANTS * end)
        power = (1 + x[0]) / (1 + x)
        decays = largest * np.hstack([np.exp(x[0] - x), power**2, power**0.75])
        rescaled = np.interp(times[:, None] * SPEEDS, *self._smooth)
        raw = np.append(raw, np.interp(times[len(raw) :], *self._smooth))
        counts = decays.shape[1], len(SPEEDS) + 1
        by_speed = softmax(-0.5 * (np.log(SPEEDS) / SPEED_SD) ** 2)
        chances = [
            np.full(counts[0], SHAPE_PRIORS[0] / counts[0]),
            SHAPE_PRIORS[1] * by_speed,
            SHAPE_PRIORS[2:],
        ]
        amplitudes = np.repeat([DECAY_AMPLITUDE, INCUMBENT_AMPLITUDE], counts, axis=0).T
        return np.column_stack([decays, rescaled, raw]), amplitudes, np.log(np.concatenate(chances))

    def _deviations(
        self, times: Array, end: float, heights: Array, noise: float, counts: NDArray[np.intp]
    ) -> tuple[Array, Array]:
        """For each spread and noise level, the mean and covariance of all that is added to the shape."""
        done, unknown = times / end, np.zeros(len(times) - len(heights))
        first, last = np.minimum.outer(done, done), np.maximum.outer(done, done)
        # The covariance of an offset, a random walk, a slope, and an integrated random walk.
        drift = 0.1 + 0.02 * first + 0.25 * first * last + first**2 * (3 * last - first) / 2
        apart, sizes = np.log(last / first) / MISFIT_LENGTH, MISFIT * np.append(heights, unknown)
        misfit = np.outer(sizes, sizes) * (1 + apart) * np.exp(-apart)
        # The nugget keeps the factor from failing where steps are large and close together.
        misfit += np.diag(1e-9 * sizes**2)
        spreads = SPREAD * np.exp(SPREAD_SD * _SPREAD_STEPS)[:, None, None]
        # The largest spread is widened by how far the curve has risen, so some component always fits.
        spreads[spreads == spreads.max()] += heights[-1] - heights.min()
        noises = noise * np.exp(NOISE_SD * _NOISE_STEPS)[:, None, None]
        white = np.diag(np.append(1 / counts, unknown))
        return DRIFT_MEAN * spreads[:, 0] * done, spreads**2 * drift + misfit + noises**2 * white

    def _end_of(self, curve: Curve) -> float:
        """The expected last time. A trial that has outlasted all others is taken to be half way."""
        now = float(curve.times[-1])
        return self.end if now <= self.end else 2 * now

    def _scaled(self, curve: Curve) -> Array:
        with np.errstate(over="ignore"):
            heights: Array = (curve.losses / 2 - self._origin) / self._unit
        return np.clip(heights, -MAX_HEIGHT, MAX_HEIGHT)

    def to_state(self) -> dict[str, Any]:
        return {"curve": self.curve._asdict(), "sign": self.sign, "end": self.end, "by_peak": self.by_peak}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Incumbent":
        return cls(Curve(**state["curve"]), state["sign"], state["end"], state["by_peak"])


def _noise_of(values: Array) -> float:
    """Second differences of white noise have 6 times its variance, and their median is 0.674 deviations."""
    bends = np.abs(np.diff(values[len(values) // 4 :], 2))
    return max(float(np.median(bends)) / 0.674 / math.sqrt(6) if len(bends) else 0.0, MIN_NOISE)


class _Bins:
    """At most `count` runs of reports, the shortest at the start, where curves change fastest."""

    def __init__(self, times: Array, count: int) -> None:
        self._starts = np.arange(len(times))
        if len(times) > count:
            self._starts = (
                np.unique((np.linspace(1, math.sqrt(len(times)), count + 1)[:-1] ** 2).astype(int)) - 1
            )
        self.n, self.counts = len(self._starts), np.diff(self._starts, append=len(times))

    def mean(self, values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, self._starts) / self.counts)
