import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.base import clone

from hiergraph import BlendEncoder, Hierarchy, KMeansPyramid, SeriesProfiler

DAYS = pd.date_range("2024-01-01", periods=140)
PATHS = Hierarchy.from_delimiter("/")


def panel(**series):
    """Series that all end on the last of DAYS; a double underscore in a name is a slash."""
    frames = [
        pd.DataFrame({"unique_id": name.replace("__", "/"), "ds": DAYS[-len(y) :], "y": y})
        for name, y in series.items()
    ]
    return pd.concat(frames, ignore_index=True).astype({"y": float})


@pytest.fixture(scope="module")
def shop():
    """Beer sells at weekends; salt is slow and steady. One beer is three days old."""
    rng = np.random.default_rng(0)
    weekend = np.where(DAYS.day_of_week >= 5, 60, 20)
    return panel(
        **{f"beer__{i}": rng.poisson(weekend) for i in range(5)},
        **{f"salt__{i}": rng.poisson(3, 140 - 9 * i) for i in range(5)},
        beer__young=[20, 25, 15],
    )


def by_id(profiles):
    return profiles.set_index("unique_id")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_any_frame_in_any_order_gives_the_same_profiles(shop, kind):
    expected = SeriesProfiler().fit_transform(shop)
    shuffled = kind(shop.sample(frac=1, random_state=0))
    profiler = SeriesProfiler().fit(shuffled)
    found = profiler.transform(shuffled)
    assert type(found) is type(shuffled) is type(profiler.as_of(shuffled, every=70))
    assert expected.columns.tolist() == profiler.get_feature_names_out().tolist()
    assert expected.shape == (11, 1 + 48)
    assert_frame_equal(found if kind is pd.DataFrame else found.to_pandas(), expected)


@pytest.mark.parametrize("dtype", [pl.Int16, pl.String, pl.Categorical, pl.Enum(["2", "1"])])
def test_profiles_join_back_on_the_id(dtype):
    ids = pl.Series(["2", "2", "1"]).cast(dtype)
    frame = pl.DataFrame({"unique_id": ids, "ds": [1, 2, 1], "y": [1, 3, 7]})
    joined = frame.join(
        SeriesProfiler().fit_transform(frame), on="unique_id", maintain_order="left"
    )
    assert joined["mean"].to_list() == [2, 2, 7]


def test_an_id_in_another_spelling_is_the_same_series():
    frame = pd.DataFrame({"unique_id": [7, "7 ", 7.0, "x"], "ds": [1, 2, 3, 1], "y": [1, 2, 6, 0]})
    assert by_id(SeriesProfiler().fit_transform(frame))["mean"].to_dict() == {"7": 3, "x": 0}


def test_gaps_and_repeats_need_a_rule():
    frame = panel(A=[1, 2, 9, 9, 5]).iloc[[0, 1, 1, 4]]
    with pytest.raises(ValueError, match="'A' on 2024-05-16"):
        SeriesProfiler().fit(frame)
    with pytest.raises(ValueError, match="'A' on 2024-05-17"):
        SeriesProfiler(merge="sum").fit(frame)
    assert SeriesProfiler(merge="sum", fill="zero").fit_transform(frame)["mean"][0] == 2


@pytest.mark.parametrize("hierarchy", [None, PATHS])
@pytest.mark.parametrize("future", [1e6, np.nan])
def test_nothing_from_the_cutoff_on_changes_a_profile(shop, hierarchy, future):
    profiler = SeriesProfiler(cutoff="2024-04-01", hierarchy=hierarchy)
    changed = shop.assign(y=shop.y.where(shop.ds < "2024-04-01", future))
    found = profiler.fit_transform(changed)
    assert_frame_equal(found, profiler.fit_transform(shop))
    assert by_id(found).length[["beer/0", "beer/young"]].tolist() == [91, 0]


def test_window_keeps_the_latest_steps(shop):
    expected = SeriesProfiler().fit_transform(shop[shop.ds >= DAYS[-30]])
    assert_frame_equal(SeriesProfiler(window=30).fit_transform(shop), expected)


@settings(max_examples=12)
@given(st.integers(20, 139), st.integers(1, 9), st.sampled_from([None, PATHS]))
def test_a_row_gets_the_profile_of_the_rows_before_it(shop, day, horizon, hierarchy):
    gappy = shop.sample(frac=0.7, random_state=day)
    profiler = SeriesProfiler("D", hierarchy=hierarchy, fill="zero")
    expected = profiler.fit_transform(gappy[gappy.ds <= DAYS[day - horizon]])
    rows = expected[["unique_id"]].assign(ds=DAYS[day])
    found = profiler.fit(gappy).as_of(gappy, rows, horizon=horizon)
    assert_frame_equal(found.drop(columns="ds"), expected, atol=1e-6)


@pytest.mark.parametrize("hierarchy", [None, PATHS])
def test_changing_the_future_changes_no_earlier_row(shop, hierarchy):
    changed = shop.assign(y=shop.y.where(shop.ds < DAYS[98], 1e6))
    profiler = SeriesProfiler(hierarchy=hierarchy)
    before, after = (profiler.fit(x).as_of(x, every=7).drop(columns="y") for x in (shop, changed))
    early = shop.ds < DAYS[105]
    assert_frame_equal(before[early], after[early], atol=1e-6)
    assert (before["max"] < after["max"])[~early & (before.length > 0)].all()


def test_rows_keep_their_order_and_may_be_future_or_new():
    frame = panel(A=[1, 2, 6])
    ds = [DAYS[-1] + pd.Timedelta(days=5), DAYS[-1], DAYS[-3], DAYS[-1]]
    rows = pd.DataFrame({"unique_id": list("AAAB"), "ds": ds}, index=[9, 4, 4, 1])
    found = SeriesProfiler().fit(frame).as_of(frame, rows)
    assert found.index.equals(rows.index)
    assert found[["mean", "length"]].to_numpy().tolist() == [[3, 3], [1.5, 2], [0, 0], [0, 0]]


def test_a_short_series_borrows_its_categorys_shape(shop):
    alone = by_id(SeriesProfiler().fit_transform(shop))
    found = by_id(SeriesProfiler(hierarchy=PATHS).fit_transform(shop))
    assert alone.seasonal_strength["beer/young"] == 0
    assert found.seasonal_strength["beer/young"] > 0.85
    assert 20 < found["mean"]["beer/young"] < alone["mean"]["beer/0"]
    assert found.n_undefined.equals(alone.n_undefined)
    defined = ["mean", "cv", "acf_7", "seasonal_strength"]
    assert found[defined].drop("beer/young").equals(alone[defined].drop("beer/young"))


def test_borrowing_can_be_worked_out_on_paper():
    frame = panel(A=[0, 0, 0, 0, 0, 1], B=[1, 1]).assign(kind="k")
    found = by_id(
        SeriesProfiler(hierarchy=Hierarchy(), code="kind", min_history=6).fit_transform(frame)
    )
    assert found.zero_share["B"] == pytest.approx(2 / 6 * 0 + 4 / 6 * 5 / 8)


def test_a_slow_seller_among_fast_ones_keeps_its_scale():
    rng = np.random.default_rng(0)
    sizes = {f"k__{size}": rng.poisson(size, 140) for size in (1000, 5000, 20000)}
    found = by_id(SeriesProfiler(hierarchy=PATHS).fit_transform(panel(**sizes, k__slow=[4, 6, 5])))
    assert found["mean"]["k/slow"] == pytest.approx(5, abs=1)


def test_new_series_take_their_nearest_known_category(shop):
    static = shop[["unique_id"]].drop_duplicates().assign(aisle=lambda t: t.unique_id.str[:4])
    profiler = SeriesProfiler(hierarchy=Hierarchy.from_columns(["aisle"]))
    expected = clone(profiler).fit_transform(shop.merge(static))
    assert_frame_equal(profiler.fit_transform(shop, static=static[::-1]), expected)
    arrivals = pd.DataFrame({"unique_id": ["a", "b", "c"], "aisle": ["beer", "salt", "toys"]})
    served = pickle.loads(pickle.dumps(profiler))
    found = by_id(served.transform(panel(a=[30]), static=arrivals))
    assert found.length.tolist() == [1, 0, 0]
    assert found["mean"]["b"] == pytest.approx(3, abs=1)
    assert found["mean"]["c"] == pytest.approx(shop.y.mean())
    assert found.seasonal_strength["a"] > 0.85 > 0.1 > found.seasonal_strength["b"]
    with pytest.raises(ValueError, match=r"lacks 1 .*'z'"):
        served.transform(panel(z=[1]), static=arrivals)


def test_profiles_cluster_into_a_hierarchy_of_behaviour(shop):
    grown = shop[shop.unique_id != "beer/young"]
    profiler = SeriesProfiler()
    pyramid = KMeansPyramid([2], embedder=profiler.vectors(profiler.fit_transform(grown)))
    cluster = pyramid.fit().clusters()[2]
    assert pd.crosstab(cluster.index.str[:4], cluster.to_numpy()).max().tolist() == [5, 5]
    unlabelled = pd.DataFrame({"unique_id": ["salt/0"]})
    rest = grown[grown.unique_id != "salt/0"]
    encoder = BlendEncoder({"unique_id": pyramid}).fit(rest[["unique_id"]], rest.y)
    assert encoder.transform(unlabelled).unique_id[0] == pytest.approx(3, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": "2023-01-01"}, "leaves no history"),
        ({"cutoff": 5}, "can't be compared"),
        ({"cutoff": "1/2/24"}, "1/2/24"),
        ({"freq": "W"}, "not a whole number of '7D' steps"),
        ({"freq": "often"}, "not a frequency"),
        ({"window": 0}, "window == 0, must be >= 1"),
        ({"fill": "nan"}, "fill='nan'"),
        ({"code": "aisle"}, "needs a Hierarchy"),
        ({"hierarchy": Hierarchy(), "code": "aisle"}, "no column 'aisle'"),
        ({"hierarchy": Hierarchy(), "code": "y"}, "'y' is declared static"),
        ({"target_col": "sales"}, "no column 'sales'"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(shop, options, message):
    with pytest.raises(ValueError, match=message):
        SeriesProfiler(**options).fit(shop)


def test_ragged_real_sales_match_pandas(data):
    sales = pd.read_parquet(data / "panels" / "walmart_weekly.parquet").query("store == '1'")
    columns = {"id_col": "store_dept", "time_col": "date", "target_col": "weekly_sales"}
    found = SeriesProfiler(fill="zero", **columns).fit_transform(sales).set_index("store_dept")
    weekly = sales.set_index("date").groupby("store_dept").weekly_sales.resample("W-FRI").sum()
    expected = weekly.groupby("store_dept").agg(["mean", "median", "std", "last"]).fillna(0)
    np.testing.assert_allclose(found[expected.columns], expected, atol=1e-6)


def two_series(ids, **columns):
    days = pd.date_range("2024-01-01", periods=10).tolist()
    return pd.DataFrame({"unique_id": np.repeat(ids, 10), "ds": days * 2, "y": 1.0, **columns})


def test_a_category_in_another_spelling_is_never_silent():
    profiler = SeriesProfiler(hierarchy=Hierarchy(), code="kind")
    profiler.fit(two_series(["a", "b"], kind=["E11.9", " E11.9 "] * 10))
    with pytest.warns(UserWarning, match=r"'E119' for 'E11\.9'"):
        profiler.transform(two_series(["c", "d"], kind="E119"))


def test_ids_that_lost_their_zeros_are_an_error():
    panel = two_series(["001", "002"])
    with pytest.raises(ValueError, match="'unique_id' has codes with leading zeros"):
        SeriesProfiler().fit(panel).as_of(panel, two_series([1, 2]))
