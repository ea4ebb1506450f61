"""Odd spaces, past runs and scores: proposals from within the space, or a refusal."""

import math
import pickle

import numpy as np
from hypothesis import given, note
from hypothesis import strategies as st

from contracts.fuzzing import ODD, cases, refusal_allowed, seeds
from fastls import tune

# The models take a hundred times as long as the first two, so they come up less often.
STRATEGIES = ["random", "grid"] * 20 + ["auto", "auto", "auto", "gp", "gp", "mkl-gp", "scot", "smac"]


class Spoiler:
    """Passes most values on, and swaps a few for odd ones."""

    def __init__(self, seed, share):
        self.rng, self.share = np.random.default_rng(seed), share

    def __call__(self, *usual):
        values = ODD if self.rng.random() < self.share else usual
        return values[self.rng.integers(len(values))]


def odd_space(some):
    return {
        "kind": tune.Choice([some("a"), some("b", 2, None)]),
        "rate": tune.Float(some(0.1, 1e-300), some(1, 1e9), log=some(False, True), points=some(None, 3, 3)),
        "depth": tune.Int(some(-2, 1), some(1, 4), step=some(1, 2), when=some(None, {"kind": some("a")})),
    }


def odd_experience(some):
    columns = {"dataset": "xy", "kind": "aab", "rate": (0.1, 0.5, 1), "depth": (1, 2), "score": (0.1, 0.7, 3)}
    rarely = Spoiler(some.rng, some.share / 3)
    frame = {name: [rarely(*usual) for _ in range(6)] for name, usual in columns.items()}
    note(f"past runs: {frame}")
    features = some(None, {"x": {"size": some(1)}, "y": {"size": some(2)}})
    return tune.Experience.from_frame(frame, maximize=some(True, False), meta_features=features)


def holds(dimension, value):
    if isinstance(dimension, tune.Choice):
        return any(value is each or np.all(value == each) for each in dimension.values)
    return dimension.low <= value <= dimension.high


@cases(0.05)
@given(st.sampled_from(STRATEGIES), st.sampled_from([0.02, 0.05, 0.15]), seeds)
def test_a_study_proposes_from_its_space_or_refuses(strategy, share, seed):
    some, trials = Spoiler(seed, share), []
    with refusal_allowed():
        space = odd_space(some)
        note(f"space: {space}")
        study = tune.Study(
            space,
            maximize=some(True, False),
            strategy=strategy,
            experience=some(None, odd_experience(some)),
            meta_features=some(None, {"size": some(3)}),
            candidates=some(None),
            seed=0 if (chosen := some(0)) is None else chosen,
        )
        trials.append(study.ask())
    if not trials:
        return
    # What a study has accepted, it must be able to work with.
    for _ in range(5):
        assert all(holds(space[name], value) for name, value in trials[-1].params.items())
        with refusal_allowed():
            study.tell(some(trials[-1]), Spoiler(some.rng, 0.3)(0.2, 0.9, 1))
        try:
            trials.append(study.ask())
        except tune.Exhausted:
            break
    scores = [trial.score for trial in pickle.loads(pickle.dumps(study)).trials if trial.state == "complete"]
    assert all(map(math.isfinite, scores))
    assert not scores or study.best_score in (min(scores), max(scores))
