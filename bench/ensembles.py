"""Tuning boosting and forests

Ten trials that start from the bundled experience do about as well as twenty of Optuna's TPE.

`SMBOSearchCV` with no space runs live on 24 real tables of up to 2,000 training rows, with 3 folds and log
loss or RMSE. Nine of the tables are not in the bundle. Each of the others is taken out of the experience, and
so is the configuration that was found on it. The figure is the gain in loss over the library's default, on up
to 6,000 test rows that no search saw; ± is the standard error over tables. For boosting, that default has its
rounds chosen by early stopping on the same folds, and so does each of TPE's trials. TPE is Optuna's, on the
same space and folds. Our trials include the estimator as given. FLAML's zero-shot defaults run no trials.
Times are those of one thread, without the last fit on all rows. The first table has their medians and ranges
over tables, not turns, and the second their means. TPE stops at 20 trials for histogram boosting, whose fits
are the slowest.

Pruning is measured with 5 folds and 20 trials, on every second table.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from bench.bundle import large_tables
from bench.bundle.ensembles import SHIPPED, TRIALS, loss_of, new_model
from bench.bundle.large_tables import Table
from bench.harness import THREADS, Figure, Race
from fastls import SMBOSearchCV, tune
from fastls.tune.experience._experience import experience_of
from fastls.tune.experience.bundled import bundled_runs
from fastls.tune.integrations.search._candidates import Candidate, Evaluation, Rivals, mean_score
from fastls.tune.integrations.search._folds import Job
from fastls.tune.integrations.search._scoring import Routed, Scoring
from fastls.tune.space._space import Space

PEERS = ["flaml", "lightgbm", "optuna", "scikit-learn", "xgboost-cpu"]
TITLES = dict(zip(TRIALS, ["LightGBM", "XGBoost", "Histogram boosting", "Random forest"], strict=True))
MAX_ROWS, MAX_CELLS = 2000, 30_000


def _names(quick: bool) -> list[str]:
    unseen = [name for name in large_tables.LEFT_OUT if name not in ("hiva", "compas")]
    known = large_tables.bundled()
    return ["ccpp", "HMDA"] if quick else unseen + [known[i * len(known) // 15] for i in range(15)]


def small_table(name: str) -> Table:
    table = large_tables.load(name, 6000)
    rows = min(MAX_ROWS, max(MAX_CELLS // table.X.shape[1], 800))
    return table._replace(X=table.X[:rows], y=table.y[:rows])


def _options(table: Table, folds: int) -> dict[str, Any]:
    cv = (StratifiedKFold if table.classes else KFold)(folds, shuffle=True, random_state=0)
    scoring = "neg_log_loss" if table.classes else "neg_root_mean_squared_error"
    return {"cv": list(cv.split(table.X, table.y)), "scoring": scoring}


def experience_without(family: str, model: Any, name: str) -> tune.Experience:
    (runs,) = bundled_runs(model, Space(tune.space_for(model)))
    foreign = (pd.read_csv(SHIPPED / f"{family}_loss.csv")["found_on"] != name).to_numpy()
    others = np.array(runs.datasets)[runs.codes] != name
    return experience_of([runs.take(others & np.tile(foreign, len(runs.datasets)))])


def _ours(family: str, name: str, folds: int, **options: Any) -> tuple[Any, float]:
    table = small_table(name)
    model = new_model(family, table.classes)
    options |= _options(table, folds) | {"experience": experience_without(family, model, name)}
    started = time.process_time()
    search = SMBOSearchCV(model, refit=False, random_state=0, **options).fit(table.X, table.y)
    return search, time.process_time() - started


def _tester(family: str, table: Table) -> Callable[[dict[str, Any]], float]:
    losses: dict[str, float] = {}

    def test(params: dict[str, Any]) -> float:
        if repr(params) not in losses:
            model = new_model(family, table.classes).set_params(**params).fit(table.X, table.y)
            losses[repr(params)] = loss_of(model, table.X_test, table.y_test)
        return losses[repr(params)]

    return test


def _validator(model: Any, table: Table) -> Callable[[dict[str, Any]], tuple[float, dict[str, Any]]]:
    """The score of a configuration, and the configuration with its rounds, as our search finds them."""
    options = _options(table, 3)
    scoring = Scoring.of(model, options["scoring"], True, "raise")
    job = Job(None, model, table.X, table.y, Routed({}, {}, {}, {}), scoring, "raise", False)
    evaluation = Evaluation(job, options["cv"], False)

    def validate(params: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        evaluation.run([candidate := Candidate(dict(params), True)], Rivals.of([], job), Parallel(1), 1)
        return mean_score(candidate, job), candidate.params

    return validate


def _tpe(model: Any, table: Table, counts: tuple[int, ...], seed: int) -> Iterator[tuple[Any, float]]:
    import optuna

    validate, tried = _validator(model, table), []

    def suggest(trial: optuna.Trial, name: str, dimension: Any) -> Any:
        if isinstance(dimension, tune.Choice):
            return trial.suggest_categorical(name, dimension.values)
        method = trial.suggest_int if isinstance(dimension, tune.Int) else trial.suggest_float
        return method(name, dimension.low, dimension.high, log=dimension.log)

    def objective(trial: optuna.Trial) -> float:
        tried.append(validate({n: suggest(trial, n, each) for n, each in tune.space_for(model).items()}))
        return tried[-1][0]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    seconds = 0.0
    for count in counts:
        started = time.process_time()
        study.optimize(objective, count - len(tried))
        seconds += time.process_time() - started
        yield tried[study.best_trial.number][1], seconds


def _flaml(model: Any, table: Table) -> float:
    from flaml.default import preprocess_and_suggest_hyperparams

    kind = {"LGBM": "lgbm", "XGBR": "xgb_limitdepth", "XGBC": "xgb_limitdepth", "Rand": "rf"}
    task = "classification" if table.classes else "regression"
    params = preprocess_and_suggest_hyperparams(task, table.X, table.y, kind[type(model).__name__[:4]])[0]
    return loss_of(clone(model).set_params(**params).fit(table.X, table.y), table.X_test, table.y_test)


def _defaults(model: Any) -> dict[str, Any]:
    """The library's own values of what is tuned, under which the rounds are found too."""
    return {name: model.get_params().get(name) for name in tune.space_for(model)}


def peers_on(family: str, name: str, seed: int, counts: tuple[int, ...]) -> dict[str, float]:
    """Test losses, and under "… s" the seconds."""
    table = small_table(name)
    model, test = new_model(family, table.classes), _tester(family, table)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        found = {"as given": test({}), "default": test(_validator(model, table)(_defaults(model))[1])}
        for count, (params, seconds) in zip(counts, _tpe(model, table, counts, seed), strict=True):
            found |= {f"TPE {count}": test(params), f"TPE {count} s": seconds}
        return found | ({} if family == "hist_boosting" else {"FLAML": _flaml(model, table)})


def ours_on(family: str, name: str) -> dict[str, float]:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        (search, seconds), test = _ours(family, name, 3, n_iter=10), _tester(family, small_table(name))
        first = search.cv_results_["params"][1]
        return {"first": test(first), "ours": test(search.best_params_), "ours s": seconds}


def _mean(case: str, values: Any, note: str = "", **target: float) -> Figure:
    return Figure(case, float(values.mean()), "%", note=f"± {values.sem():.2f}{note}", **target)


def figures(family: str, found: pd.DataFrame) -> Iterator[Race | Figure]:
    title = TITLES[family]
    gains = 100 * (1 - found.div(found["default"], axis="index"))
    ratios = found["TPE 20 s"] / found["ours s"]
    yield Race(
        f"{title}: 10 trials",
        "Optuna's TPE, 20 trials",
        *found[["ours s", "TPE 20 s"]].median(),
        *ratios.agg(["median", "min", "max"]),
        None,
        None,
        "gains of {:.2f}% and {:.2f}%".format(*gains[["ours", "TPE 20"]].mean()),
    )
    if family != "random_forest":
        yield _mean(f"{title}: the default without early stopping", gains["as given"])
    if "FLAML" in gains:
        yield _mean(f"{title}: FLAML's zero-shot default", gains["FLAML"])
    yield _mean(f"{title}: our first suggestion", gains["first"], at_least=0)
    yield _mean(f"{title}: 10 of our trials", gains["ours"], f", {found['ours s'].mean():.1f} s")
    for count in (10, 20, 60):
        if (key := f"TPE {count}") in gains:
            yield _mean(
                f"{title}: {count} of TPE's trials", gains[key], f", {found[f'{key} s'].mean():.1f} s"
            )
    yield _mean(f"{title}: our 10 less TPE's 20", gains["ours"] - gains["TPE 20"], at_least=0)
    case, worst = f"{title}: tables that end over 3% worse than the default", gains["ours"].min()
    yield Figure(case, 100 * float((gains["ours"] < -3).mean()), "%", at_most=5, note=f"worst {worst:+.1f}%")


def live(family: str, quick: bool) -> Iterator[Race | Figure]:
    names, parallel = _names(quick), Parallel(THREADS)
    counts = (10, 20) if quick or family == "hist_boosting" else (10, 20, 60)
    theirs = parallel(delayed(peers_on)(family, name, seed, counts) for seed, name in enumerate(names))
    ours = parallel(delayed(ours_on)(family, name) for name in names)
    yield from figures(family, pd.DataFrame(theirs).join(pd.DataFrame(ours)))


def _pruning_on(family: str, name: str) -> list[float]:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        test = _tester(family, small_table(name))
        runs = [_ours(family, name, 5, n_iter=20, prune=prune) for prune in (False, True)]
        return [value for search, seconds in runs for value in (test(search.best_params_), seconds)]


def pruning(family: str, quick: bool) -> Iterator[Figure]:
    rows = Parallel(THREADS)(
        delayed(_pruning_on)(family, name) for name in _names(quick)[:: 1 if quick else 2]
    )
    found = pd.DataFrame(rows, columns=["whole", "whole s", "pruned", "pruned s"])
    title = f"{TITLES[family]}, `prune=True`"
    yield _mean(f"{title}: gain over the whole search", 100 * (1 - found["pruned"] / found["whole"]))
    yield _mean(f"{title}: share of its time", 100 * found["pruned s"] / found["whole s"], at_most=60)


PARTS = {family: partial(live, family) for family in TRIALS} | {
    f"pruning_{family}": partial(pruning, family) for family in ("lightgbm", "random_forest")
}
