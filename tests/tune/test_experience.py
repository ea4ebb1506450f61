import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

from fastls import tune
from fastls.tune.space._space import Space

SPACE = {
    "kernel": tune.Choice(["linear", "poly", "rbf"]),
    "C": tune.Float(0.1, 10, log=True),
    "gamma": tune.Choice([0.001, 0.1, "scale"], when={"kernel": "rbf"}),
    "degree": tune.Int(2, 5, when={"kernel": "poly"}),
    "shrinking": tune.Choice([True, False]),
    "weight": tune.Choice([None, "balanced"]),
}
CLEAN = """dataset,kernel,C,gamma,degree,shrinking,weight,accuracy
1,linear,0.1,,,True,None,0.5
1,rbf,0.3,0.1,,False,balanced,0.75
20,poly,10,,3,True,balanced,0.25
20,rbf,1,scale,,False,None,1
"""
MESSY = """ Dataset,KERNEL ,c,gamma,degree,shrinking,weight,Accuracy ,
1.0, Linear,0.10000000149011612,,3.0,TRUE,,0.5 ,
,,,,,,,,
1 ,RBF , 0.30000001192092896,0.10000000149,-,0,Balanced,7.5e-1,
1,rbf,1,0.1,,true,none,#N/A,
20,POLY,1e1,,3.0, true ,balanced ,0.25,
20,rbf,1.0,Scale,,false,NONE,1,
"""
READERS = {
    "pandas": lambda text: pd.read_csv(io.StringIO(text)),
    "pandas text": lambda text: pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False),
    "pandas nullable": lambda text: pd.read_csv(io.StringIO(text), dtype_backend="numpy_nullable"),
    "pandas categories": lambda text: pd.read_csv(io.StringIO(text)).astype("category"),
    "pandas index": lambda text: pd.read_csv(io.StringIO(text), index_col=0),
    "polars": lambda text: pl.read_csv(text.encode()),
    "polars text": lambda text: pl.read_csv(text.encode(), infer_schema=False),
    "arrow": lambda text: pyarrow.csv.read_csv(io.BytesIO(text.encode())),
    "dict": lambda text: pd.read_csv(io.StringIO(text)).to_dict("list"),
}


def read(frame, **options):
    return tune.Experience.from_frame(
        frame, **{"dataset": "dataset", "score": "accuracy", "maximize": True} | options
    )


def table(**columns):
    count = len(next(iter(columns.values())))
    return {"dataset": ["a"] * count, "accuracy": list(range(count))} | columns


def seen(experience, space=SPACE, **options):
    """What a study's strategy is given."""
    return tune.Study(
        space, maximize=True, strategy="random", experience=experience, **options
    )._engine.problem.past


@pytest.mark.parametrize("text", [CLEAN, MESSY], ids=["clean", "messy"])
@pytest.mark.parametrize("reader", READERS)
def test_every_form_of_a_table_gives_the_same_runs(reader, text):
    past = seen(read(READERS[reader](text)))
    assert [Space(SPACE).labels(row) for row in past.rows] == [
        {"kernel": "linear", "C": 0.1, "shrinking": True, "weight": None},
        {"kernel": "rbf", "C": 0.3, "gamma": 0.1, "shrinking": False, "weight": "balanced"},
        {"kernel": "poly", "C": 10, "degree": 3, "shrinking": True, "weight": "balanced"},
        {"kernel": "rbf", "C": 1, "gamma": "scale", "shrinking": False, "weight": None},
    ]
    assert past.scores.tolist() == [0.5, 0.75, 0.25, 1]
    assert [str(past.names[code]) for code in past.datasets] == ["1", "1", "20", "20"]


@pytest.mark.parametrize(
    ("dimension", "value"),
    [
        (tune.Float(0, 9), "0,5"),
        (tune.Float(0, 9), "abc"),
        (tune.Int(0, 9), 2.5),
        (tune.Choice(["sqrt", 0.5]), "50%"),
        (tune.Choice(["Adam", "ADAM"]), "adam"),
        (tune.Choice(["1", "01"]), 1.0),
    ],
)
def test_an_ambiguous_value_is_an_error_that_names_it(dimension, value):
    with pytest.raises(ValueError, match=f"column 'p' has {value!r}"):
        seen(read(table(p=[value])), {"p": dimension})


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table(C=[1, 2], accuracy=[0.5, "85%"]), "'accuracy' has '85%' in row 1"),
        (table(C=[1, 2], accuracy=[np.nan, None]), "'accuracy' holds no finite score"),
        (table(C=[1, 2], dataset=["a", " "]), "'dataset' is empty in row 1"),
        (table(C=[1, 2], dataset=["iris", "Iris"]), "'dataset' has both 'iris' and 'Iris'"),
        (table(C=[1, 2], dataset=["a b", "ａ  b"]), "'dataset' has both"),
        (table(C=[1, 2], dataset=["a"]), "'accuracy' has 2 rows"),
        (table(C=[None]), "no hyperparameter column"),
        (table(**{"C": [1], "C ": [2]}), "two columns named 'C'"),
        ({"C": [1], "dataset": ["a"]}, "no column 'accuracy'"),
    ],
)
def test_a_bad_table_is_refused_by_column(frame, message):
    with pytest.raises(ValueError, match=message):
        read(frame)


def test_one_warning_names_all_that_does_not_overlap():
    past = read(table(C=[0.01, 1, 1, 2, 100], kernel=["rbf", "rbf", "sigmoid", "linear", "rbf"], tol=[1] * 5))
    space = {"kernel": SPACE["kernel"], "C": SPACE["C"], "new": tune.Int(1, 3)}
    with pytest.warns(UserWarning, match="2 of 5 past runs") as caught:
        used = seen(past, space)
    (warning,) = caught
    assert all(part in str(warning.message) for part in ("2 whose 'C'", "'sigmoid'", "'tol'", "'new'"))
    assert warning.filename == __file__
    np.testing.assert_array_equal(used.rows[:, 1:], [[1, np.nan], [2, np.nan]])


def test_a_keyword_or_an_empty_cell_is_not_taken_for_a_number():
    with pytest.warns(UserWarning, match="1 of 4 past runs"):
        assert seen(
            read(table(depth=[3, "None", "auto", None])), {"depth": tune.Int(1, 9)}
        ).scores.tolist() == [0]


@pytest.mark.parametrize("column", ["param_C", "params_C"])
def test_the_column_names_of_scikit_learn_and_optuna_are_understood(column):
    assert seen(read(table(**{column: [1, 2]})), {"C": SPACE["C"]}).rows.tolist() == [[1], [2]]


def test_experience_of_another_model_is_left_out_whole():
    with pytest.warns(UserWarning, match="0 of 1 past runs"):
        assert seen(read(table(alpha=[1]))) is None


def test_runs_that_lack_a_condition_keep_what_depends_on_it():
    with pytest.warns(UserWarning, match="did not record 'kernel'"):
        past = seen(read(table(degree=[3])), {name: SPACE[name] for name in ("kernel", "degree")})
    np.testing.assert_array_equal(past.rows, [[np.nan, 3]])


def test_each_run_finds_its_alternative():
    space = [
        {"model": tune.Choice(["a"]), "x": tune.Float(0, 1)},
        {"model": tune.Choice(["b"]), "x": tune.Float(5, 6), "y": tune.Int(1, 3)},
    ]
    with pytest.warns(UserWarning, match="2 of 3"):
        past = seen(read(table(model=["a", "B", "b"], x=[0.5, 5.5, 0.5], y=[2, 2, 2])), space)
    assert [Space(space).labels(row) for row in past.rows] == [
        {"model": "a", "x": 0.5},
        {"model": "b", "x": 5.5, "y": 2},
    ]


@pytest.mark.parametrize("cells", [[(8,), (4, 4)], ["(8,)", "(4,4)"], [[8], [4, 4]]])
@pytest.mark.parametrize("values", [[(8,), (4, 4)], {"one": (8,), "two": (4, 4)}])
def test_objects_are_found_by_their_text(cells, values):
    space = {"sizes": tune.Choice(values)}
    past = seen(read(pd.DataFrame(table(sizes=cells))), space)
    assert [Space(space).params(Space(space).labels(row))["sizes"] for row in past.rows] == [(8,), (4, 4)]


def test_errors_and_accuracies_join_without_sharing_a_scale():
    both = read(table(x=[1, 2])) + read(table(x=[3, 4]), maximize=False) + read(table(x=[5]))
    past = seen(both, {"x": tune.Int(1, 5)})
    assert (past.scores.tolist(), past.datasets.tolist()) == ([0, 1, 0, -1, 0], [0, 0, 1, 1, 0])
    assert list(both.to_frame()["score"]) == [0, 1, 0, -1, 0]


def test_without_and_sum_and_round_trips():
    past = read(READERS["pandas"](CLEAN))
    assert (past.without(1).datasets, past.without("20").datasets, len(past.without(1, 20))) == ([20], [1], 0)
    assert len(past + past) == len(past) == 4
    with pytest.raises(ValueError, match="no data set 'iris'"):
        past.without("iris")
    frame = past.to_frame()
    assert list(frame) == ["dataset", "kernel", "C", "gamma", "degree", "shrinking", "weight", "score"]
    for same in (
        sum([past.without(20), past.without(1)]),
        read(frame, score="score"),
        pickle.loads(pickle.dumps(past)),
    ):
        pd.testing.assert_frame_equal(same.to_frame()[list(frame)], frame)
    assert len(tune.Experience().to_frame()) == 0


@pytest.mark.parametrize(
    "features",
    [
        pd.DataFrame({"dataset": ["b ", "a", "c"], "rows": [20, 10, 5]}),
        pd.DataFrame({"rows": [20, 10]}, index=["b", "a"]),
        pl.DataFrame({"Dataset": ["b", "a"], "rows": ["20", "10"]}),
        {"a": {"rows": 10}, "b": {"rows": 20}},
        ["rows"],
    ],
)
def test_meta_features_in_every_form(features):
    frame = table(x=[1, 2, 1], dataset=["a", "a", "b"]) | (
        {"rows": [10, 10, 20]} if isinstance(features, list) else {}
    )
    past = read(frame, meta_features=features)
    study = tune.Study(
        {"x": tune.Int(1, 2)}, maximize=True, strategy="random", experience=past, meta_features=[7]
    )
    assert study._engine.problem.past.meta_features["rows"].tolist() == [10, 20]
    assert study._engine.problem.meta_features == {"rows": 7}


@pytest.mark.parametrize(
    ("features", "message"),
    [({"b": {"rows": 1}}, "lacks data set 'a'"), ({"a": {"rows": "many"}}, "'rows'"), (["x"], "two values")],
)
def test_bad_meta_features_are_named(features, message):
    with pytest.raises(ValueError, match=message):
        read(table(x=[1, 2], y=[1, 1]), meta_features=features)


@pytest.mark.parametrize("pick", [lambda f: f, lambda f: f.iloc[0], lambda f: f.iloc[0].to_dict()])
def test_a_row_of_the_meta_feature_table_describes_a_study(pick):
    row = pick(pd.DataFrame({"dataset": ["a"], "rows": [7]}))
    assert tune.Study(SPACE, maximize=True, meta_features=row)._engine.problem.meta_features == {"rows": 7}


def test_summaries_count_and_escape():
    past = read(table(**{"<i>": [1, 2], "dataset": ["<u>", "<u>"]}))
    assert "2 runs on 1 data set" in repr(past)
    assert "&lt;u&gt;" in past._repr_html_()
    assert "<i>" not in past._repr_html_()


@pytest.mark.parametrize("missing", [pd.NA, np.nan])
@pytest.mark.parametrize("column", [list, lambda cells: np.array(cells, dtype=object)])
def test_every_mark_of_an_empty_cell_in_a_dict_of_columns_is_none(missing, column):
    def read(empty):
        table = {"dataset": ["a", "a", empty], "C": [1, empty, empty], "score": [1, 2, empty]}
        return tune.Experience.from_frame({name: column(v) for name, v in table.items()}, maximize=True)

    pd.testing.assert_frame_equal(read(missing).to_frame(), read(None).to_frame())
