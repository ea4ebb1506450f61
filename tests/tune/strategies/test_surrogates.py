"""The mathematics under the strategies, and what "auto" promises beyond the contract."""

import math

import mpmath
import numpy as np
import pytest
from scipy.optimize import approx_fprime, rosen
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import BayesianRidge, Ridge

from fastls import tune
from fastls.tune.strategies.inputs._scores import Observations, scaled, stretched, unstretched
from fastls.tune.strategies.surrogates._acquisition import log_expected_improvement
from fastls.tune.strategies.surrogates._gp import Posterior
from fastls.tune.strategies.surrogates._joint import JointProcess
from fastls.tune.strategies.surrogates._kernel import Kernel, negative_log_likelihood

X, NEW = np.split(np.random.default_rng(0).uniform(-1, 1, (17, 2)), [12])
Y = np.sin(3 * X[:, 0]) + X[:, 1]
KERNEL = Kernel(np.array([0.7, 1.5]), 0.01)
K = KERNEL(X, X) + KERNEL.noise * np.eye(len(X))
PLANE = {"x": tune.Float(0, 1), "y": tune.Float(0, 1)}


@pytest.mark.parametrize("z", [40, 1, 0, -0.99, -1.01, -10, -40, -999, -1001, -1e7])
def test_expected_improvement_is_exact_where_it_would_underflow(z):
    with mpmath.workdps(60):
        exact = float(mpmath.log(2 * (mpmath.npdf(z) + z * mpmath.ncdf(z))))
    assert log_expected_improvement(np.array([2.0 * z]), np.array([2.0]), 0.0) == pytest.approx(exact, 1e-12)


def test_the_kernel_and_its_likelihoods_gradient():
    np.testing.assert_allclose(KERNEL(X, NEW), Matern(KERNEL.lengths, nu=2.5)(X, NEW))
    logs, both = np.log([0.7, 1.5, 0.01]), np.column_stack([Y, Y**2])
    numeric = approx_fprime(logs, lambda at: negative_log_likelihood(at, X, both)[0], 1e-6)
    np.testing.assert_allclose(negative_log_likelihood(logs, X, both)[1], numeric, rtol=1e-4)


def test_the_fit_finds_which_input_matters():
    default = Kernel.default(2)
    lengths = default.fitted([(X, np.sin(3 * X[:, :1]))], default, 30).lengths
    assert lengths[1] > 4 * lengths[0]


def test_the_posterior_is_kriging_with_a_free_offset_and_scale():
    mean, std = Posterior(np.zeros(12), K, 5 * Y + 7).predict(np.zeros(5), 1.0, KERNEL(NEW, X))
    wide = 1e6  # the variance of an offset that is all but free
    inverse, cross = np.linalg.inv(K + wide), KERNEL(NEW, X) + wide
    np.testing.assert_allclose(mean, 5 * cross @ inverse @ Y + 7, atol=1e-4)
    variance = (1 + wide - np.diag(cross @ np.linalg.solve(K + wide, cross.T))) * (Y @ inverse @ Y) / 11
    np.testing.assert_allclose(std, 5 * np.sqrt(variance), rtol=1e-4)


def test_the_evidence_prefers_a_prior_mean_of_the_right_sign():
    right, none, wrong = (Posterior(sign * Y, K, Y).log_evidence for sign in (1, 0, -1))
    assert right > none > wrong


def test_the_joint_process_equals_one_over_all_points():
    process = JointProcess(KERNEL(X[:8], X[:8]), lambda A: KERNEL(A, X[:8]), KERNEL, KERNEL.noise)
    process.fit(Y[:8], Observations(X[8:], Y[8:], np.zeros(4, bool), X[:0]))
    weights = np.linalg.solve(K, KERNEL(X, NEW))
    expected = weights.T @ Y, np.sqrt(1 - np.diag(KERNEL(NEW, X) @ weights))
    np.testing.assert_allclose(process.predict(NEW), expected)


@pytest.mark.parametrize("outliers", [[-1e12], [1e12], [-1e300] * 5])
def test_outliers_leave_the_other_scores_room_and_their_order(outliers):
    np.testing.assert_allclose(scaled(Y), 2 * (Y - Y.min()) / np.ptp(Y) - 1, atol=1e-15)
    scores = np.append(Y, outliers)
    assert np.ptp(scaled(scores)[:12]) > 0.1
    np.testing.assert_array_equal(
        np.argsort(scaled(scores), kind="stable"), np.argsort(scores, kind="stable")
    )


def test_stretching_keeps_the_order_and_the_ends_and_can_be_undone():
    values = np.linspace(-3, 3, 61)
    steps = np.diff(stretched(values))
    assert (steps > 0).all()
    assert (np.diff(steps[20:40]) > 0).all()
    np.testing.assert_allclose(stretched(np.array([-1.0, 1.0])), [-1, 1])
    np.testing.assert_allclose(unstretched(stretched(values)), values, atol=1e-14)


def bowl(x, y, centre=0.7):
    return -((x - centre) ** 2) - (y - 0.3) ** 2


def bowls(n_datasets=6, count=40, sign=1):
    rng = np.random.default_rng(0)
    (x, y), dataset = rng.random((2, n_datasets * count)), np.arange(n_datasets).repeat(count)
    score = sign * (1 + dataset) * bowl(x, y, rng.uniform(0.6, 0.8, n_datasets)[dataset])
    runs = {"dataset": dataset, "x": x, "y": y, "score": score}
    return tune.Experience.from_frame(runs, dataset="dataset", score="score", maximize=True)


@pytest.mark.parametrize(
    ("past", "n_trials"),
    [
        (bowls(), 6),
        (bowls(1), 10),
        (bowls(300, 4), 10),
        (bowls(2, 3000), 8),
        (bowls(sign=-1), 18),
        (None, 15),
    ],
    ids=["helpful", "one data set", "many", "long", "misleading", "none"],
)
def test_auto_gets_close_with_any_experience(past, n_trials):
    study = tune.Study(PLANE, maximize=True, experience=past, seed=0)
    study.optimize(lambda params: bowl(**params), n_trials)
    # Random search needs 90 trials for an even chance to come this close.
    assert study.best_score > -(0.05**2)


@pytest.mark.parametrize("others", [0, 2], ids=["alone", "among other data sets"])
def test_last_weeks_winner_is_among_the_first_three_trials(others, tmp_path):
    space = {f"x{i}": tune.Float(0, 1) for i in range(9)}
    for week in range(others + 1):
        options = {"strategy": "auto" if week == others else "random", "seed": week, "name": f"week {week}"}
        last = tune.Study(space, maximize=False, storage=tmp_path / "runs.db", **options)
        centre = np.random.default_rng(week).uniform(0.2, 0.8, 9)
        last.optimize(lambda params, centre=centre: math.dist(params.values(), centre) ** 2, 60)
    study = tune.Study(space, maximize=False, experience=tune.Experience.open(tmp_path / "runs.db"), seed=0)
    study.optimize(lambda params: math.dist(params.values(), centre) ** 2, 3)
    assert last.best_params in [trial.params for trial in study.trials]


def test_a_long_study_goes_on_improving_along_a_narrow_valley():
    study = tune.Study({f"x{i}": tune.Float(-2, 2) for i in range(4)}, maximize=False, seed=0)
    study.optimize(lambda params: rosen([*params.values()]), 100)
    early = study.best_score
    study.optimize(lambda params: rosen([*params.values()]), 150)
    assert study.best_score < early / 10


def test_auto_goes_on_after_a_huge_outlier_and_with_a_long_history():
    study = tune.Study(PLANE, maximize=True, seed=0)
    study.add({"x": 0.1, "y": 0.9}, -1e15)
    for x, y in np.random.default_rng(0).random((400, 2)):
        study.add({"x": x, "y": y}, bowl(x, y))
    assert bowl(**study.ask().params) > -(0.05**2)


def test_a_space_too_large_to_list_is_searched_without_repeats():
    study = tune.Study({"x": tune.Int(0, 99), "y": tune.Int(0, 99)}, maximize=True, seed=0)
    study.optimize(lambda params: bowl(params["x"] / 100, params["y"] / 100), 25)
    assert study.best_params == {"x": 70, "y": 30}
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 25


def test_a_users_regressor_is_copied_and_its_faults_are_named():
    class Broken(BayesianRidge):
        def predict(self, X, return_std=False):
            return np.full(len(X), math.nan), np.ones(len(X))

    template = BayesianRidge()
    tune.Study(PLANE, maximize=True, strategy=template, experience=bowls()).ask()
    assert not hasattr(template, "coef_")
    with pytest.raises(ValueError, match=r"Broken\.predict.* returned NaN"):
        tune.Study(PLANE, maximize=True, strategy=Broken(), experience=bowls()).ask()
    for wrong in Ridge(), BayesianRidge, None:
        with pytest.raises(TypeError, match=r"predict\(X, return_std=True\)"):
            tune.Study(PLANE, maximize=True, strategy=wrong)


def test_grid_refuses_a_continuous_range_and_walks_a_huge_one_lazily():
    with pytest.raises(ValueError, match="give the Float 'x' step= or points="):
        tune.Study(PLANE, maximize=True, strategy="grid")
    study = tune.Study({"a": tune.Int(0, 10**15), "b": tune.Int(0, 10**15)}, maximize=True, strategy="grid")
    assert [study.ask().params for _ in range(2)] == [{"a": 0, "b": 0}, {"a": 0, "b": 1}]
