import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from fastls import tune
from fastls.tune.strategies import STRATEGIES

SPACE = {"n": tune.Int(0, 19)}


def table(n_datasets=4):
    rng = np.random.default_rng(0)
    n = np.tile(np.arange(20), n_datasets)
    score = (-np.abs(n - rng.integers(8, 18, n_datasets).repeat(20)) + rng.normal(size=len(n))).round()
    return pd.DataFrame({"dataset": np.arange(n_datasets).repeat(20), "n": n, "score": score})


def experience(frame, maximize=True):
    meta = {name: {"size": name} for name in frame.dataset.unique().tolist()}
    return tune.Experience.from_frame(
        frame, dataset="dataset", score="score", maximize=maximize, meta_features=meta
    )


class Backwards:
    def __init__(self, problem):
        self.candidates = problem.candidates

    def propose(self, history, rng):
        return self.candidates[-1 - len(history)]


def test_the_measures_equal_their_definitions():
    scores = table().score.to_numpy().reshape(4, 20)
    result = tune.compare(experience(table()), SPACE, ["grid", Backwards], n_trials=20, seeds=2)
    top, bottom = scores.max(axis=1, keepdims=True), scores.min(axis=1, keepdims=True)
    best = np.maximum.accumulate([scores, scores[:, ::-1], top.repeat(20, axis=1)], axis=2)
    expected = {
        "average_rank": rankdata(-best, axis=0),
        "hyperparameter_rank": 1 + (scores[:, None, :] > best[..., None]).sum(axis=3),
        "regret": (top - best) / (top - bottom),
    }
    frame = pickle.loads(pickle.dumps(result)).to_frame()
    for measure, values in expected.items():
        assert list(getattr(result, measure)) == ["grid", "Backwards", "optimal"]
        np.testing.assert_allclose(frame[measure], values.mean(axis=1).ravel())
        np.testing.assert_allclose(frame[f"{measure}_stderr"], values.std(axis=1, ddof=1).ravel() / 2)


@pytest.mark.parametrize("name", STRATEGIES)
def test_held_out_scores_arrive_only_through_tell(name):
    def first_trials(frame):
        asked = []

        class Spy:
            def __init__(self, problem):
                assert 0 not in problem.past.names
                self.strategy = STRATEGIES[name](problem)

            def propose(self, history, rng):
                np.testing.assert_array_equal(history.scores, frame.score[asked])
                asked.append(self.strategy.propose(history, rng)["n"])
                return {"n": asked[-1]}

        past = experience(frame.sort_values("score", kind="stable"))
        tune.compare(past, SPACE, [Spy], n_trials=5, seeds=1, datasets=[0])
        return asked

    frame = table()
    frame.loc[5, "score"] = 5  # an optimum that is not found at once
    frame.loc[20:, "score"] += np.arange(60) * 1e-6  # no ties, so the others' order stays
    asked = first_trials(frame)
    untried = frame.index.isin(set(range(20)) - set(asked))
    frame.loc[untried, "score"] = np.linspace(1e3, -1e3, untried.sum())
    assert len(asked) > 1
    assert first_trials(frame)[: len(asked)] == asked


def test_minimising_repeats_and_row_order_change_nothing():
    frame = table()
    other = pd.concat([frame.assign(score=1 - frame.score), frame.assign(score=-1 - frame.score)[::-1]])
    results = [
        tune.compare(past, SPACE, ["random"], 25) for past in (experience(frame), experience(other, False))
    ]
    pd.testing.assert_frame_equal(results[0].to_frame(), results[1].to_frame())
    assert results[0].regret["random"][19:].max() == 0


def test_parts_add_up_to_the_whole():
    past = experience(table())
    whole = tune.compare(past, SPACE, ["random"], 6, seeds=2)
    parts = [
        tune.compare(past, SPACE, ["random"], 6, [seed], datasets=[d]) for seed in (0, 1) for d in range(4)
    ]
    np.testing.assert_allclose(np.mean([p.regret["random"] for p in parts], axis=0), whole.regret["random"])
    assert np.isnan(parts[0].stderr["regret"]["random"]).all()


def test_constant_and_single_results_have_no_regret_and_omissions_warn_once():
    frame = pd.DataFrame({"dataset": [0, 0, 1, 1], "n": [1, 2, 1, 99], "score": 0.1})
    with pytest.warns(UserWarning, match="3 of 4 past runs") as caught:
        result = tune.compare(experience(frame), SPACE, ["auto"], 3)
    assert len(caught) == 1
    assert (result.regret["auto"] == 0).all()
    assert (result.average_rank["auto"] == 1.5).all()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"past": table()}, TypeError, "past must be a tune.Experience"),
        ({"past": tune.Experience()}, ValueError, "past has no run"),
        ({"strategies": "auto"}, TypeError, "strategies must be a list"),
        ({"strategies": []}, ValueError, "strategies is empty"),
        ({"strategies": ["gp", "gp"]}, ValueError, "'gp' is taken"),
        ({"strategies": {"optimal": "gp"}}, ValueError, "'optimal' is taken"),
        ({"strategies": ["gp", "tpe"]}, ValueError, "strategy must be one of"),
        ({"n_trials": 0}, ValueError, "n_trials"),
        ({"seeds": 0}, ValueError, "seeds"),
        ({"seeds": []}, ValueError, "seeds is empty"),
        ({"datasets": [7]}, ValueError, "no data set '7'"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        tune.compare(**{"past": experience(table()), "space": SPACE, "strategies": ["grid"]} | change)


def test_transfer_beats_random_search_on_real_tuning_runs(reference_data):
    frame = pd.read_csv(reference_data / "tuning" / "svm.csv")
    past = tune.Experience.from_frame(frame, dataset="dataset", score="accuracy", maximize=True)
    kinds = dict(zip(["linear", "poly", "rbf"], sorted(frame.kernel.unique()), strict=True))
    space = {
        "kernel": tune.Choice(kinds.values()),
        "C": tune.Float(2**-5, 2**6, log=True, points=12),
        "gamma": tune.Choice(frame.gamma.dropna().unique(), when={"kernel": kinds["rbf"]}),
        "degree": tune.Int(2, 10, when={"kernel": kinds["poly"]}),
    }
    regret = tune.compare(past, space, ["auto", "random"], 10, seeds=1, datasets=past.datasets[::7]).regret
    assert regret["auto"].mean() < regret["random"].mean() / 2
