"""Codes, frames and targets as users bring them."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import LeaveOneOut

from hiergraph import BlendEncoder, Hierarchy

pytestmark = pytest.mark.filterwarnings("error")


def frame(codes, dtype=object):
    return pd.DataFrame({"code": pd.Series(codes, dtype=dtype)})


def means(codes, y, hierarchy=None, dtype=object, **settings):
    """An encoder whose value for a known code is its plain mean."""
    encoder = BlendEncoder({"code": hierarchy}, blend="m-estimate", m=0, **settings)
    return encoder.fit(frame(codes, dtype), y)


def values(encoder, codes, dtype=object):
    return encoder.transform(frame(codes, dtype))["code"].tolist()


@pytest.mark.parametrize(
    ("codes", "dtype"),
    [
        ([111.0, np.nan], float),
        ([111.0, np.nan], "float32"),
        ([111, None], "Int64"),
        (["111", None], "string"),
        (["111.0", " "], "str"),
        ([111, None], "category"),
        ([Decimal(111), pd.NA], object),
        ([111, None], "int64[pyarrow]"),
    ],
)
def test_one_code_in_any_type(codes, dtype):
    encoder = means([111, 222, 222], [1.0, 4.0, 7.0], dtype=int)
    assert values(encoder, codes, dtype) == [1, 4]
    assert values(encoder, [111, 111.0, "111", " 111 "]) == [1] * 4


@pytest.mark.parametrize("dtype", [float, object])
@pytest.mark.parametrize("code", [250.1, 1e17, np.inf])
def test_a_float_that_lost_digits_is_an_error(code, dtype):
    with pytest.raises(ValueError, match=r"'code' holds the floats .* as text"):
        means([1.0, code], [0, 1], dtype=dtype)


def test_large_integer_codes_stay_apart_beside_a_blank():
    codes = [2**60, 2**60 + 1, None]
    assert values(means(codes, [1, 2, 6], dtype="Int64"), codes, "Int64") == [1, 2, 6]


def test_lost_zeros_are_restored_under_a_width_and_otherwise_an_error():
    codes, y = ["010121", "110121"], [3, 5]
    settings = {"task": "regression"}
    assert values(means(codes, y, Hierarchy.from_prefixes([2], width=6), **settings), [10121]) == [
        3
    ]
    for fitted, asked in ((codes, [10121]), ([10121, 110121], codes)):
        with pytest.raises(ValueError, match=r"leading zeros, such as '010121'.*width="):
            values(means(fitted, y, Hierarchy.from_prefixes([2])), asked)
    assert values(means(["0231", "231"], y, **settings), ["231", "0231"]) == [5, 3]


@pytest.mark.parametrize("dtype", [object, "string", "Int64", "category"])
def test_blanks_are_one_code_of_their_own(dtype):
    first = 5415 if dtype == "Int64" else "5415"
    codes = [first, None, np.nan, pd.NA]
    encoder = means(codes, [0, 1, 2, 6], Hierarchy.from_prefixes([2]), dtype)
    assert values(encoder, [*codes, "", "nap"]) == [0, 3, 3, 3, 3, 2.25]
    assert set(encoder.table()["code"]) == {"", "54", "5415"}


def test_categories_are_matched_by_label():
    encoder = means(["a", "b", "b"], [1, 2, 6], dtype=pd.CategoricalDtype(["a", "b"]))
    found = encoder.transform(frame(["a", "b", "c"], pd.CategoricalDtype(["c", "b", "a"])))["code"]
    assert found.tolist() == [1, 4, 3] and found.dtype == float
    polars = pl.DataFrame({"code": pl.Series(["a", None, "c"], dtype=pl.Enum(["c", "b", "a"]))})
    assert encoder.transform(polars)["code"].to_list() == [1, 3, 3]


def test_another_spelling_of_a_known_code_is_never_silent():
    codes, y = ["E11.9", "E11.0", "A00.0"], [1, 2, 6]
    assert values(means(codes, y, Hierarchy.from_prefixes([3], ignore=".")), ["E119"]) == [1]
    encoder = means(codes, y, Hierarchy.from_prefixes([3]))
    assert values(encoder, [" E11.9 "]) == [1]
    for other in ("E119", "e11.9"):
        with pytest.warns(UserWarning, match=f"only in format: '{other}' for 'E11.9'"):
            values(encoder, [other])


def test_a_code_without_known_ancestor_gets_the_root():
    encoder = means([541511, 722511, 722511], [1, 2, 6], Hierarchy.naics(), extras="level")
    found = encoder.transform(frame([999999, 541519, 541511]))
    assert found.to_dict("list") == {"code": [3, 1, 1], "code_level": [0, 4, 5]}
    with pytest.warns(UserWarning, match=r"90 of 100 rows .*'999999'; training had '541511'"):
        values(encoder, [999999] * 90 + [541511] * 10)
    with pytest.raises(ValueError, match="no known ancestor, such as '999999'"):
        values(encoder.set_params(handle_unknown="error"), [541519, 999999])


def test_a_partial_code_is_an_inner_node():
    encoder = means(["S32", "S3210", "S3220", "T10"], [1, 2, 6, 9], Hierarchy.from_prefixes([1, 3]))
    assert values(encoder, ["S32", "S3210", "S3299"]) == [3, 2, 3]


def test_a_new_sku_gets_the_class_on_its_own_row():
    X = pd.DataFrame({"d": list("aab"), "k": list("pqp"), "sku": list("xyz"), "price": 1.0})
    codes = {"sku": Hierarchy.from_columns(["d", "k"])}
    encoder = BlendEncoder(codes, blend="m-estimate", m=0).fit(X, [1, 2, 6])
    new = X.assign(sku="new")
    assert encoder.transform(new).to_dict("list") == {"sku": [1, 2, 6], "price": [1] * 3}
    assert encoder.transform(new[2:])["sku"].tolist() == [6]
    with pytest.raises(ValueError, match="no column 'k'"):
        encoder.transform(new.drop(columns="k"))


def test_rows_pair_by_position_and_keep_their_index():
    X = frame(list("aab")).set_axis([30, 10, 10]).assign(other=[1, 2, 3])
    y, before = pd.Series([1, 2, 6], X.index), X.copy()
    encoder = BlendEncoder("code", blend="m-estimate", m=0)
    for target in (y, y.to_numpy(), y.to_frame(), y.set_axis([7, 3, 9])):
        expected = X.assign(code=[1.5, 1.5, 6])
        pd.testing.assert_frame_equal(encoder.fit(X, target).transform(X), expected)
    assert encoder.fit_transform(X, y).index.equals(X.index)
    pd.testing.assert_frame_equal(X, before)
    array = encoder.set_params(codes=[0]).fit(X.to_numpy(), y).transform(X.to_numpy())
    assert array.tolist() == [[1.5, 1], [1.5, 2], [6, 3]]


@pytest.mark.parametrize("role", ["y", "sample_weight", "groups", "exposure", "offset"])
def test_the_same_labels_in_another_order_are_ambiguous(role):
    arguments = {"y": [0, 1, 1], role: pd.Series([1, 2, 3])}
    with pytest.raises(ValueError, match=f"by position, pass {role}.to_numpy.*by label"):
        BlendEncoder("code").fit_transform(frame(list("aab")).set_axis([2, 0, 1]), **arguments)


def test_columns_are_matched_by_name():
    X = pd.DataFrame({"naics": [11, 21], "zip": ["a", "b"]})
    encoder = BlendEncoder({"naics": Hierarchy.naics()}).fit(X, [0, 1])
    pd.testing.assert_frame_equal(encoder.transform(X[["zip", "naics"]]), encoder.transform(X))
    assert list(encoder.transform(X.assign(more=1))) == ["naics", "zip", "more"]
    assert len(encoder.transform(X[:0])) == 0
    with pytest.raises(ValueError, match="no column 'naics'"):
        encoder.transform(X[["zip"]])
    with pytest.raises(ValueError, match="'naics_se' twice"):
        encoder.set_params(extras=["se"]).fit_transform(X.assign(naics_se=0), [0, 1])


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table, pd.DataFrame])
def test_the_callers_kind_of_frame_comes_back(kind):
    X = kind({"code": ["a", "a", None], "y": [1, 2, 6]})
    found = BlendEncoder("code", blend="m-estimate", m=0).fit(X, "y").transform(X)
    assert type(found) is type(X)
    assert pa.table(found).to_pydict() == {"code": [1.5, 1.5, 6], "y": [1, 2, 6]}


@pytest.mark.parametrize("dtype", [int, float, object, "Int64", "category"])
def test_unit_sales_are_numbers(dtype):
    encoder = means(list("aabb"), pd.Series([0, 3, 12, 3], dtype=dtype))
    assert (encoder.task_, values(encoder, ["a", "b"])) == ("regression", [1.5, 7.5])


@pytest.mark.parametrize(
    "y",
    [
        [1, np.nan, 0],
        [1, np.inf, 0],
        ["yes", None, "no"],
        ["yes", np.nan, "no"],
        ["yes", " ", "no"],
        pd.array([True, None, False]),
        pl.Series([1, None, 0]),
    ],
)
def test_a_missing_target_is_an_error_that_counts_rows(y):
    with pytest.raises(ValueError, match=r"y is missing.* 1 row"):
        means(list("aab"), y)


@pytest.mark.parametrize(
    ("y", "positive"),
    [
        ([False, True, True], True),
        (["no", "yes", "yes"], "yes"),
        (pd.Categorical(["no", "yes", "yes"], ["yes", "maybe", "no"]), "yes"),
        (pl.Series(["no", "yes", "yes"]), "yes"),
        ([-1.0, 1.0, 1.0], 1),
    ],
)
def test_two_values_are_binary(y, positive):
    encoder = means(list("aab"), y)
    assert (encoder.classes_[-1], values(encoder, ["a", "b"])) == (positive, [0.5, 1])


def test_three_labels_give_a_column_each():
    found = means(list("aab"), ["x", "y", "z"]).transform(frame(["a"]))
    assert found.iloc[0].to_dict() == pytest.approx({"code_x": 0.5, "code_y": 0.5, "code_z": 0})


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="more than 200 distinct values"):
        means(["a"] * 1000, [f"id{i}" for i in range(1000)])


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"blend": "mean"}, {}, "blend must be one of"),
        ({"extras": ["std"]}, {}, "extras may hold"),
        ({"blend": "sigmoid", "extras": "se"}, {}, "needs blend='bayes'"),
        ({"blend": "sigmoid"}, {"offset": [0, 0, 0]}, "never nets"),
        ({"m": -1}, {}, "m == -1, must be >= 0"),
        ({"cv": 1}, {}, "cv must be"),
        ({"start": "sector"}, {}, "start must be a level"),
        ({"start": {"cdoe": 1}}, {}, "no column 'cdoe'"),
        ({"codes": "Code"}, {}, "no column 'Code'.*X has 'code'"),
        ({"predictors": ["code"]}, {}, "no predictor"),
        ({"task": "binary"}, {}, "more than 2 distinct"),
        ({"task": "count"}, {"y": [1, -2, 0]}, "negative"),
        ({}, {"y": [0, 1]}, r"shape \(2,\), and X has 3 rows"),
        ({}, {"sample_weight": [1, -1, np.nan]}, "sample_weight .* 2 row"),
        ({}, {"exposure": [0, 1, 1]}, "exposure is zero in 1 row"),
        ({}, {"groups": [1, 1, 1]}, "at least two folds"),
    ],
)
def test_bad_arguments_name_their_cause(settings, arguments, message):
    encoder = BlendEncoder(**{"codes": "code", **settings})
    with pytest.raises(ValueError, match=message):
        encoder.fit_transform(frame(list("aab")), **{"y": [1, 2, 6], **arguments})
    assert not hasattr(encoder, "task_")


@pytest.mark.parametrize("task", ["binary", "regression", "count", "multiclass"])
@pytest.mark.parametrize("codes", [["a"] * 4, list("abcd"), [None] * 4])
@pytest.mark.parametrize("y", [[0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 1]])
def test_degenerate_data_gives_finite_values(task, codes, y):
    X = frame(codes).assign(x=[1.0, 2.0, 3.0, np.nan])
    encoder = BlendEncoder("code", task=task, extras=["se"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        assert np.isfinite(encoder.fit_transform(X, y).drop(columns="x")).all(axis=None)
    if task != "multiclass":
        assert encoder.transform(X)["code"].between(min(y), max(y)).all()
        plain = encoder.set_params(predictors=[]).fit(X, y).transform(X)
        assert plain["code"].mean() == pytest.approx(np.mean(y), abs=0.01)


def test_codes_fitted_as_the_text_of_floats_are_whole_numbers():
    assert values(means(["111.0", "112.0", "113.0"], [1, 2, 6]), [111, "113"]) == [1, 6]
    assert values(means(["250.0", "250", "250.1"], [1, 2, 6]), ["250.0", "250"]) == [1, 2]
    tree = Hierarchy.from_table(pd.DataFrame({"child": ["111", "11"], "parent": ["11.0", "1.0"]}))
    assert tree.paths([111]).values.tolist() == [["1", "11", "111"]]


def test_durations_are_no_target():
    with pytest.raises(ValueError, match="y holds dates or durations"):
        means(list("aab"), pd.to_timedelta([1, None, 3], unit="D"))


@pytest.mark.parametrize(
    ("hierarchy", "code"),
    [
        (Hierarchy.naics(), "541,511"),
        (Hierarchy.from_delimiter("/"), "toys>lego"),
        (Hierarchy.from_table(pd.DataFrame({"child": ["E11.9"], "parent": ["E11"]})), "E119"),
    ],
)
def test_a_hierarchy_that_fits_no_code_is_pointed_out(hierarchy, code):
    with pytest.warns(UserWarning, match=f"such as '{code}', have no proper place"):
        means([code] * 60, [0, 1] * 30, hierarchy)


def test_leaving_one_row_out_is_pointed_out():
    with pytest.warns(UserWarning, match="40 folds of very few rows"):
        BlendEncoder("code", cv=LeaveOneOut()).fit_transform(frame(list("ab") * 20), range(40))


def test_labels_that_differ_only_in_spelling_are_not_silently_classes():
    with pytest.raises(ValueError, match="only in case or spaces: 'Yes ', 'yes'"):
        means(list("abc"), ["yes", "Yes ", "no"])
    assert len(means(list("abc"), ["a", "A", "b"], task="multiclass").classes_) == 3
