import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiergraph.series.clock import Frequency
from hiergraph.series.ids import constant_columns, join_static, read_ids
from hiergraph.series.panel import read_panel

KINDS = pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])


def march(days, y=None, name="A"):
    ds = pd.to_datetime([f"2024-03-{day:02}" for day in days])
    return pd.DataFrame({"unique_id": name, "ds": ds, "y": days if y is None else y})


def dated(ds):
    return pd.DataFrame({"unique_id": "A", "ds": ds, "y": 1.0})


@KINDS
def test_shuffled_ragged_series_come_out_sorted_and_join_by_id(kind):
    frame = pd.concat([march([4, 2, 3], name="B"), march([2, 1])], ignore_index=True)
    panel = read_panel(kind(frame))
    assert panel.ids.tolist() == ["A", "B"]
    assert panel.y.tolist() == [1, 2, 2, 3, 4] == frame.y[panel.rows].tolist()
    assert panel.clock.times(panel.steps).day.tolist() == [1, 2, 2, 3, 4]
    static = pd.DataFrame({"unique_id": ["B", "other", "A"], "size": [2, 9, 1]})
    assert join_static(panel.ids, kind(static))["size"].to_list() == [1, 2]


@pytest.mark.parametrize(("ids", "message"), [("A", r"lacks.*'B'"), ("ABB", r"repeats.*'B'")])
def test_static_table_needs_one_row_per_series(ids, message):
    panel = read_panel(pd.concat([march([1, 2]), march([1, 2], name="B")]))
    with pytest.raises(ValueError, match=message):
        join_static(panel.ids, pd.DataFrame({"unique_id": list(ids)}))


@KINDS
def test_static_column_must_not_vary(kind):
    frame = kind(march([1, 2]).assign(price=[3, 4], shop="x"))
    ids = read_panel(frame).ids
    assert constant_columns(ids, frame, ["shop"]).rows() == [("x",)]
    with pytest.raises(ValueError, match=r"'price'.*3 and 4 in series 'A'"):
        constant_columns(ids, frame, ["price"])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (march([1, 2, 5]), r"'A' on 2024-03-03.*fill="),
        (march([1, 2, 3], [1, None, 3]), r"'A' on 2024-03-02.*fill="),
        (march([1, 2, 2]), r"'A' on 2024-03-02.*merge="),
        (march([1, 2], [1, np.inf]), "'y' is infinite in 1 rows"),
        (march([1, 2], ["1", "two"]), r"'y' must be numeric.*two"),
        (march([1, 2], name=["A", None]), "'unique_id' is blank"),
        (march([1, 2]).drop(columns="ds"), "no column 'ds'"),
        (march([1]).iloc[:0], "no rows"),
        (dated([20240131, 20240201]), "format='%Y%m%d'"),
        (dated([202312, 202401]), "format='%Y%m'"),
        (dated([20240130, 20240131]), "format='%Y%m%d'"),
        (dated([202411, 202412]), "format='%Y%m'"),
        (dated([202351, 202352, 202401]), "years and weeks"),
        (dated(np.array(["2024-03-01", "2024-03-02", "9999-12-31"], "M8[s]")), "9999.*1,000 years"),
        (dated(np.array(["2024-03-01T01", "2024-03-01T02", "9999"], "M8[s]")), "9999.*mistyped"),
        (dated(["2024-03-01 01:00", "2024-03-01 02:00", "1700-01-01"]), "1700-01-01.*mistyped"),
        (dated(["2024-03-01 00:00:00", "2024-03-01 00:00:01", "1900-01-01"]), "10,000,000 steps"),
        (dated(["2024-03-01", None]), "'ds' is blank"),
        (dated(["03/04/2024", "04/04/2024"]), r"03/04/2024.*to_datetime"),
        (dated(["2024-03-01T00:00+01:00", "2024-04-01T00:00+02:00"]), "mixes time zones"),
        (dated(["2024-03-01 00:00:00", "2024-03-01 00:00:01", "2204-03-01"]), "mistyped date"),
        (dated([*pd.date_range("2024", periods=40), pd.Timestamp("2024-01-09 12:00")]), "12:00"),
    ],
)
def test_bad_panels_are_refused_with_the_cause(frame, message):
    with pytest.raises(ValueError, match=message):
        read_panel(frame)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"fill": "zero", "merge": "sum"}, [1, 6, 0, 0, 5]),
        ({"fill": "previous", "merge": "mean"}, [1, 3, 3, 3, 5]),
        ({"fill": "nan", "merge": "sum"}, [1, 6, np.nan, np.nan, 5]),
    ],
)
def test_chosen_rules_fill_gaps_and_merge_repeats(rules, expected):
    panel = read_panel(march([1, 2, 2, 5], [1, 2, 4, 5]), **rules)
    np.testing.assert_array_equal(panel.y, expected)
    assert panel.rows.tolist() == [0, 2, 2, 2, 3]


@pytest.mark.parametrize("owner", ["A", "B"])
def test_stray_date_is_pointed_out_though_gaps_may_be_filled(owner):
    frame = pd.concat(
        [march([1, 2, 3]), dated(pd.to_datetime(["2042-03-04"])).assign(unique_id=owner)]
    )
    with pytest.warns(UserWarning, match="between 2024-03-03 and 2042-03-04"):
        read_panel(frame, fill="zero")


def test_numbers_that_look_like_months_are_steps_if_declared_so():
    assert read_panel(dated([202411, 202412]), 1).clock.times([2])[0] == 202413


def test_previous_value_never_comes_from_another_series():
    frame = pd.concat([march([1, 2]), march([1, 2], [np.nan, 2], name="B")])
    with pytest.raises(ValueError, match="start of 'B'"):
        read_panel(frame, fill="previous")


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize(
    "freq", ["15min", "h", "D", "B", "W-FRI", "2W", "MS", "ME", "QS", "QE", "YS", "YE"]
)
def test_inferred_frequency_continues_as_pandas_does(freq, zone):
    stamps = pd.date_range("2023-03-25", periods=40, freq=freq, tz=zone)
    for given_freq in (None, freq):
        clock = read_panel(dated(stamps[:30]), given_freq).clock
        assert clock.times(np.arange(40)).tolist() == stamps.tolist()
        assert read_panel(dated(stamps[:30]), str(clock.freq)).clock == clock


@pytest.mark.parametrize(
    ("ds", "following"),
    [
        (["2024-01-15", "2024-02-15"], pd.Timestamp("2024-03-15")),
        (["2023-01-30", "2023-02-28"], pd.Timestamp("2023-03-30")),
        (pd.date_range("2024-03-01", periods=2).date, pd.Timestamp("2024-03-03")),
        (pd.period_range("2024-01", periods=2, freq="M"), pd.Timestamp("2024-03-01")),
        (["2023Q4", "2024-Q1"], pd.Timestamp("2024-04-01")),
        ([10, 20], 30),
    ],
)
def test_text_dates_periods_and_integers_are_times(ds, following):
    assert read_panel(dated(ds)).clock.times([2])[0] == following


@given(
    st.lists(st.tuples(st.sampled_from("ABC"), st.integers(0, 9), st.integers(0, 5)), min_size=1)
)
def test_any_rows_match_a_pandas_resample(rows):
    frame = pd.DataFrame(rows, columns=["unique_id", "ds", "y"])
    frame["ds"] = pd.Timestamp("2024-02-25") + pd.to_timedelta(frame.ds, unit="D")
    panel = read_panel(frame, "D", fill="zero", merge="sum")
    expected = frame.set_index("ds").groupby("unique_id").y.resample("D").sum()
    assert panel.y.tolist() == expected.tolist()
    cells = zip(panel.ids[panel.series], panel.clock.times(panel.steps), strict=True)
    assert list(cells) == expected.index.tolist()


@pytest.mark.parametrize("freq", ["BMS", "BME", "BQE", "BYS", "SMS", "SME"])
@pytest.mark.parametrize("named", [True, False])
def test_set_days_of_the_month_continue_as_in_pandas(freq, named):
    times = pd.date_range("1969-03-10", periods=40, freq=freq)
    rows = pd.DataFrame({"unique_id": "a", "ds": times[5:25], "y": 1})
    clock = read_panel(rows, times.freq if named else None).clock
    assert clock.times(np.arange(-5, 35)).tolist() == times.tolist()
    assert read_panel(rows, str(clock.freq)).clock == clock
    with pytest.raises(ValueError, match="no value in 1 periods"):
        read_panel(rows.drop(index=3), freq)


@pytest.mark.parametrize("repeats", [2, 4000])
def test_ids_are_read_alike_from_short_and_long_runs(repeats):
    column = pd.Series(["b", "a", " b", "c"], name="id").repeat(repeats)
    position, ids = read_ids(nw.from_native(column, series_only=True))
    assert ids.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(position, np.repeat([1, 0, 1, 2], repeats))
    with pytest.raises(ValueError, match=f"blank in {repeats:,} rows"):
        read_ids(nw.from_native(column.replace("c", " "), series_only=True))


@pytest.mark.parametrize(
    ("alias", "same"),
    [("1mo", "MS"), ("2w", "14D"), ("15m", "15min"), ("M", "MS"), ("A-DEC", "12MS"), ("3i", 3)],
)
def test_polars_and_retired_aliases_are_frequencies(alias, same):
    assert Frequency.parse(alias) == Frequency.parse(same)


@pytest.mark.parametrize("alias", ["", 0, "0D", "-1D", "SMS-10", "bh", "often"])
def test_steps_that_cannot_be_counted_are_refused(alias):
    with pytest.raises(ValueError, match="not a frequency"):
        Frequency.parse(alias)


@pytest.mark.parametrize(
    ("days", "written"),
    [
        ("Mon Tue Wed Thu Fri Sat", "mon-sat"),
        ("Mon Tue Wed Thu Sun", "Sun-Thu"),
        ("Mon Wed Fri", "Mon, Wed, Fri"),
    ],
)
def test_any_set_of_weekdays_is_a_frequency(days, written):
    offset = pd.offsets.CustomBusinessDay(weekmask=days)
    times = pd.date_range("2024-01-03", periods=30, freq=offset)
    rows = pd.DataFrame({"unique_id": "a", "ds": times[:20], "y": 1})
    for freq in (None, written, offset):
        clock = read_panel(rows, freq).clock
        assert str(clock.freq) == days
        assert clock.times(range(30)).tolist() == times.tolist()


def test_iso_weeks_are_their_mondays():
    rows = pd.DataFrame({"unique_id": "a", "ds": ["2020-W52", "2020W53", "2021-w1"], "y": 1})
    mondays = pd.date_range("2020-12-21", periods=4, freq="7D")
    assert read_panel(rows).clock.times(range(4)).tolist() == mondays.tolist()
    with pytest.raises(ValueError, match=r"2021-W53.*not ISO weeks"):
        read_panel(rows.replace("2021-w1", "2021-W53"))
