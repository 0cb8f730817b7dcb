"""What users bring is read alike by every class that encodes a column of codes."""

import warnings

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone, config_context

from hiergraph import (
    BlendEncoder,
    CalendarEncoder,
    CorrelationEncoder,
    EntityEmbedder,
    GraphEmbedder,
    Hierarchy,
    KMeansPyramid,
)

ENCODERS = {
    "blend": lambda: BlendEncoder(["code"]),
    "graph": lambda: BlendEncoder(["code"], embedder=GraphEmbedder(epochs=3)),
    "pyramid": lambda: BlendEncoder({"code": KMeansPyramid(2, GraphEmbedder(epochs=3))}),
    "correlation": lambda: CorrelationEncoder(["code"]),
    "entity": lambda: EntityEmbedder("code", dimensions=2),
}
POSITION = np.arange(24) % 4
Y = (POSITION >= 2) ^ (np.arange(24) % 7 == 0)


def table(codes):
    return pd.DataFrame({"code": np.take(codes, POSITION), "size": np.cos(np.arange(24.0))})


@pytest.fixture(params=ENCODERS)
def new(request):
    return ENCODERS[request.param]


def test_a_code_is_the_same_in_every_type_and_column_order(new):
    X = table([111, 222, 333, 444])
    encoder = new().fit(X, Y)
    spaced = X.assign(code=" " + X["code"].astype(str))
    backwards = X.astype({"code": pd.CategoricalDtype([444, 333, 222, 111])})
    for other in (X.astype({"code": float}), spaced, backwards, X[["size", "code"]]):
        pd.testing.assert_frame_equal(encoder.transform(other), encoder.transform(X))


def test_lost_zeros_are_an_error(new):
    encoder = new().fit(table(["011", "222", "333", "444"]), Y)
    with pytest.raises(ValueError, match="leading zeros"):
        encoder.transform(table([11, 222, 333, 444]))


def test_another_spelling_is_never_silent_even_once_observed(new):
    encoder = new().fit(table(["E11.9", "E12.9", "E13.9", "E14.9"]), Y)
    bare = table(["E119", "E129", "E139", "E149"])
    if hasattr(encoder, "observe"):
        encoder.observe(bare)
    with pytest.warns(UserWarning, match=r"'E119' for 'E11\.9'"):
        encoder.transform(bare)


def test_two_labels_are_zero_and_one(new):
    X, words = table(list("abcd")), pd.Series(np.where(Y, "yes", "no"))
    expected = new().fit(X, Y.astype(int)).transform(X)
    for y in (Y, words, words.astype("category")):
        pd.testing.assert_frame_equal(new().fit(X, y).transform(X), expected)


def test_a_target_with_gaps_or_in_another_order_is_an_error(new):
    X = table(list("abcd"))
    with pytest.raises(ValueError, match=r"y is missing.* 1 row"):
        new().fit(X, [np.nan, *Y[1:]])
    with pytest.raises(ValueError, match="another order"):
        new().fit(X, pd.Series(Y)[::-1])


def test_an_array_of_another_width_is_an_error():
    X = table([1, 2, 3, 4]).to_numpy()
    wider = np.column_stack([X, X])
    for encoder in (BlendEncoder([0]), CorrelationEncoder([0]), EntityEmbedder([0])):
        with pytest.raises(ValueError, match=f"{type(encoder).__name__} is expecting 2"):
            encoder.fit(X, Y).transform(wider)
    with pytest.raises(ValueError, match="GraphEmbedder is expecting 2"):
        GraphEmbedder(epochs=1).fit(X, POSITION, predictors=1).embed(wider, POSITION)


def test_added_rows_in_another_spelling_are_pointed_out():
    encoder = BlendEncoder(["code"], net=False).fit(table(["E11.9", "b", "c", "d"]), Y)
    with pytest.warns(UserWarning, match=r"'E119' for 'E11\.9'"):
        encoder.partial_fit(table(["E119", "b", "c", "d"]), Y)


def test_observing_gives_a_flat_code_a_place_but_no_code_an_ancestor():
    known, strange = table(["11", "12", "21", "22"]), table(["91", "92", "93", "94"])
    settings = {"embedder": GraphEmbedder(epochs=3), "handle_unknown": "error"}
    with warnings.catch_warnings(action="error"):
        BlendEncoder(["code"], **settings).fit(known, Y).observe(strange).transform(strange)
    tree = BlendEncoder({"code": Hierarchy.from_prefixes(1)}, **settings).fit(known, Y)
    with pytest.raises(ValueError, match=r"24 of 24 rows .* no known ancestor"):
        tree.observe(strange).transform(strange)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("given", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ["blend", "correlation", "entity", "calendar"])
def test_set_output_leaves_every_column_its_own_name(name, given, output):
    X = table(list("abcd")).assign(day=pd.date_range("2024-01-01", periods=24))
    if name == "calendar":
        encoder = CalendarEncoder("day").fit(X)
    else:
        encoder = ENCODERS[name]().fit(X.assign(y=Y, w=1), "y", sample_weight="w")
    for rows in (X, X.assign(id=range(24), region="north"), X.assign(id=7).iloc[:, ::-1]):
        expected = encoder.set_output(transform="default").transform(rows)
        found = encoder.set_output(transform=output).transform(given(rows))
        assert type(found).__module__.startswith(output)
        assert nw.from_native(found).to_dict(as_series=False) == expected.to_dict("list")


def test_output_follows_the_global_setting_and_survives_cloning():
    X = table([1, 2, 3, 4]).to_numpy()
    with config_context(transform_output="pandas"):
        assert list(BlendEncoder([0]).fit_transform(X, Y)) == ["x0", "x1"]
    copy = clone(BlendEncoder([0]).set_output(transform="polars"))
    assert copy.fit(X, Y).transform(X).columns == ["x0", "x1"]
