import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bnlearn_params as bp


def one(states=None):
    return bp.Structure([], nodes=["a"], states=states and {"a": states})


def counted(values, states=None, **series):
    counts = bp.count(one(states), pd.DataFrame({"a": pd.Series(values, **series)}))
    return dict(zip(counts.structure.states("a"), counts["a"].tolist(), strict=True))


@pytest.mark.parametrize("kind", ["category", "string", object, pd.ArrowDtype(pa.string())])
def test_text_columns(kind):
    assert counted(["y", "None", None, "?", "NA", "", "y"], dtype=kind) == {"None": 1, "y": 2}


@pytest.mark.parametrize(
    "kind", ["Int8", "float32", "Float64", object, "category", "int64[pyarrow]"]
)
def test_number_columns_sort_as_numbers_and_match_text_states(kind):
    assert list(counted([10, 2, None, 2], dtype=kind).items()) == [(2, 2), (10, 1)]
    assert counted([10, 2, None, 2], ["10", "2"], dtype=kind) == {"10": 1, "2": 2}


@pytest.mark.parametrize("kind", [bool, "boolean", object, "bool[pyarrow]"])
def test_boolean_columns(kind):
    assert counted([True, False, True], ["TRUE", "FALSE"], dtype=kind) == {"TRUE": 2, "FALSE": 1}
    assert list(counted([True, False], dtype=kind)) == [False, True]


def test_intervals_and_categories_keep_their_order_used_or_not():
    cut = pd.cut([0.5, 7, 7, np.nan], [0, 1, 5, 10])
    assert list(counted(cut).items()) == list(zip(cut.categories, [1, 0, 2], strict=True))
    assert list(counted(cut, ["(5.0, 10.0]", "(0,1]"]).values()) == [2, 1]


def test_label_matching():
    assert counted([1, "1", 1.0, " 1 ", "1.0"], ["1"]) == {"1": 5}
    assert counted([1, "1", 2.0, "1.0"]) == {1: 3, 2: 1}
    assert counted([0.1], ["0.1"], dtype="float32") == {"0.1": 1}
    assert counted(["NA", "None", None, "?"], ["NA", "None"]) == {"NA": 1, "None": 1}
    assert counted(["AA", "Aa", "aa", "aa"], ["AA", "Aa", "aa"]) == {"AA": 1, "Aa": 1, "aa": 2}
    with pytest.raises(bp.DataError, match="fits several"):
        counted(["aA"], ["AA", "Aa"])
    with pytest.raises(bp.DataError, match=r"row 1, column 'a' holds 'None'.*'yes', 'no'"):
        counted(["YES", "None"], ["yes", "no"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["yes", "Yes", "no"], "differ only in case"),
        (["yes", "yes "], "differ only in case, spaces"),
        (np.arange(200) % 40 / 7, "looks continuous"),
        ([f"id{i}" for i in range(50)], "like an identifier"),
    ],
)
def test_suspect_columns_draw_a_warning_and_lose_nothing(values, message):
    with pytest.warns(bp.BayesNetWarning, match=message):
        assert set(counted(values)) == set(values)


def test_polars_and_arrow_give_the_same_model_and_predictions(asia, cases):
    cases.loc[::7, "lung"] = None
    text = pa.Table.from_pandas(cases.astype(object))
    chunked = pa.concat_tables([text[:100], text[100:]])
    frame = pl.from_arrow(text)
    want, answers = bp.fit(asia, cases), bp.predict_proba(asia, cases, "tub")
    for data in (
        pa.Table.from_pandas(cases),
        chunked,
        frame,
        frame.cast(pl.Categorical),
        frame.lazy(),
    ):
        assert bp.fit(asia, data) == want
        pd.testing.assert_frame_equal(bp.predict_proba(asia, data, "tub"), answers)
        assert bp.impute(asia, data)["lung"].tolist() == bp.impute(asia, cases)["lung"].tolist()


def test_a_polars_enum_declares_its_states():
    frame = pl.DataFrame({"a": ["hi", "lo"]})
    assert bp.fit(one(), frame.cast(pl.Enum(["lo", "mid", "hi"]))).states("a") == (
        "lo",
        "mid",
        "hi",
    )
    assert bp.fit(one(), frame[::-1].cast(pl.Categorical)).states("a") == ("hi", "lo")


def test_columns_and_weights_are_matched_by_name_and_the_data_is_not_changed():
    data = pd.DataFrame({1: ["x", "y"], 0: ["p", "?"], "extra": [[], []]}, index=[5, 6])
    before = data.copy()
    counts = bp.count([("0", "1")], data, weights=pd.Series({6: 3.0, 5: 1.0}))
    assert counts["0"].tolist() == [1]
    assert data.equals(before)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"smoker": [1], "age": [2]}), "nearest name is 'smoker'"),
        (pd.DataFrame([[1, 2]], columns=["smoke", "smoke"]), "duplicate columns"),
        (pd.DataFrame({"smoke": []}), "no rows"),
        (pd.DataFrame({"smoke": [None]}), "only gaps"),
        (pd.DataFrame({"smoke": [[1]]}), "cannot be states"),
        (np.zeros((2, 1)), "must be a pandas"),
        (pd.Series({"smoke": "yes"}), "found a Series"),
        (iter([]), "read only once"),
    ],
)
def test_bad_tables_name_the_cause(data, message):
    with pytest.raises(bp.DataError, match=message):
        bp.fit("[smoke]", data)


def test_a_long_object_column_with_shared_and_separate_objects():
    values = [*["yes", None, "no", np.nan] * 6000, *("".join(["y", "es"]) for _ in range(5))]
    assert counted(values, dtype=object) == {"no": 6000, "yes": 6005}
