import pickle

import holidays
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import ColumnTransformer

from hiergraph import CalendarEncoder


def dates(*days):
    return pd.DataFrame({"ds": pd.to_datetime(list(days))})


def span(start, periods, freq="D", **options):
    return pd.DataFrame({"ds": pd.date_range(start, periods=periods, freq=freq, **options)})


def test_last_day_of_any_month_is_one_step_before_the_first():
    frame = dates("2023-01-31", "2023-02-28", "2024-02-29", "2024-03-01")
    sin, cos = CalendarEncoder(cycles=["day_of_month"]).fit_transform(frame).to_numpy().T
    turns = np.arctan2(sin, cos) / (2 * np.pi)
    np.testing.assert_allclose(turns, [-1 / 31, -1 / 28, -1 / 29, 0], atol=1e-7)


def test_default_columns_do_not_depend_on_which_dates_were_seen():
    names = [
        CalendarEncoder().fit(frame).features_
        for frame in (dates("2023-01-31", "2023-02-28"), dates("2024-03-05"), span("2020", 9, "W"))
    ]
    assert names[0] == names[1] == names[2]


def test_harmonics_are_multiples_of_the_angle():
    out = CalendarEncoder(cycles={"hour": 2, "weekday": 1}).fit_transform(dates("2024-01-03 03:00"))
    wednesday = 2 * np.pi * 2 / 7
    expected = [0.5**0.5, 0.5**0.5, 1, 0, np.sin(wednesday), np.cos(wednesday)]
    np.testing.assert_allclose(out.iloc[0], expected, atol=1e-7)


@pytest.mark.parametrize(("freq", "count"), [("h", 5), ("D", 4), ("W", 3), ("MS", 1), ("YS", 0)])
def test_default_cycles_are_those_that_vary(freq, count):
    out = CalendarEncoder(freq=freq).fit_transform(span("2020", 1000 if freq == "h" else 70, freq))
    assert out.shape[1] == 2 * count
    assert (out.std() > 0).all()


@pytest.mark.parametrize(("label", "week"), [("start", "2024-06-30"), ("end", "2024-07-07")])
def test_week_containing_a_holiday_is_flagged(label, week):
    weeks = span("2024-06-16", 6, "W")
    out = CalendarEncoder(holidays="US", width=0, label=label).fit_transform(weeks)
    assert weeks.ds[out.ds_independence_day == 1].tolist() == [pd.Timestamp(week)]


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_month_containing_a_holiday_is_flagged(freq):
    out = CalendarEncoder(events={"x": ["03-01", "05-31"]}, width=0).fit_transform(
        span("2024", 6, freq)
    )
    assert out.ds_x.tolist() == [0, 0, 1, 0, 1, 0]


def test_bumps_cross_year_ends_with_their_own_widths():
    encoder = CalendarEncoder(holidays="US", width={"New Year's Day": 2}).fit(span("2020", 9))
    assert encoder.transform(dates("2040-12-30")).ds_new_years_day[0] == pytest.approx(np.exp(-0.5))
    assert encoder.transform(dates("2041-01-03")).ds_christmas_day[0] == pytest.approx(np.exp(-4.5))


def test_holidays_and_hours_follow_the_local_clock():
    utc = span("2024-07-05 02:00", 4, "h", tz="UTC")
    out = CalendarEncoder(holidays="US", width=0, timezone="America/New_York").fit_transform(utc)
    assert out.ds_independence_day.tolist() == [1, 1, 0, 0]
    local = utc.assign(ds=utc.ds.dt.tz_convert("America/New_York"))
    pd.testing.assert_frame_equal(out, CalendarEncoder(holidays="US", width=0).fit_transform(local))


def test_an_estimated_holiday_shares_the_column_of_the_real_one():
    encoder = CalendarEncoder(holidays="TR", width=0).fit(span("2024", 3))
    assert not [name for name in encoder.features_ if "estimated" in name]
    assert encoder.transform(span("2050", 365)).ds_eid_al_fitr.sum() == 3


def test_columns_that_fit_never_saw_pass_through():
    encoder = CalendarEncoder(cycles=["month"]).fit(span("2024", 3))
    assert encoder.transform(span("2024", 3).assign(price=1)).columns[-1] == "price"


def test_calendar_objects_are_used_and_left_unchanged():
    calendar = holidays.Germany(subdiv="BY", language="en_US")
    out = CalendarEncoder(holidays=calendar).fit_transform(dates("2024-01-06"))
    assert out.ds_epiphany[0] == 1
    assert not calendar.years


@given(st.lists(st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2060").date()), min_size=1))
def test_a_dates_values_do_not_depend_on_the_batch(days):
    events = {"sale": ["02-29", "2024-11-29"], "eve": "12-31"}
    encoder = CalendarEncoder(events=events, width=60).fit(span("2024", 3))
    batch = encoder.transform(dates(*days))
    np.testing.assert_allclose(batch[:1], encoder.transform(dates(days[0])), atol=1e-7)


def test_frames_keep_their_kind_order_and_index():
    frame = span("2024-12-23", 3).assign(price=[1.0, 2, 3]).set_axis([30, 10, 10])[::-1]
    encoder = CalendarEncoder(holidays="US")
    out = encoder.fit_transform(frame)
    assert out.index.equals(frame.index)
    assert out.columns.tolist() == encoder.get_feature_names_out().tolist()
    assert out.price.tolist() == [3, 2, 1]
    polars = pl.from_pandas(frame).select("price", pl.col("ds").dt.date())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(encoder)).transform(polars), out)
    both = ColumnTransformer([("dates", clone(encoder), ["ds"])], remainder="passthrough")
    np.testing.assert_array_equal(both.fit_transform(frame), out)


@pytest.mark.parametrize(
    ("options", "frame", "message"),
    [
        ({"holidays": "US"}, span("2024", 3, "W"), "label='start' or"),
        ({"holidays": "Narnia"}, span("2024", 3), "ISO code"),
        ({"holidays": "US", "width": {"Xmas": 1}}, span("2024", 3), r"'Xmas'.*Christmas Day"),
        ({"holidays": "US", "width": -1}, span("2024", 3), "width -1"),
        ({"events": {"sale": ["31-12"]}}, span("2024", 3), r"'sale'.*'31-12'"),
        ({"cycles": ["week"]}, span("2024", 3), "'week' is not a cycle"),
        ({"harmonics": 0}, span("2024", 3), "harmonics of .* == 0, must be >= 1"),
        ({"timezone": "UTC"}, span("2024", 3), "no time zone"),
        ({}, pd.DataFrame({"ds": [20240101]}), "20240101, not dates"),
        ({}, span("2024", 3).assign(ds_month_sin1=0), "twice"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(options, frame, message):
    with pytest.raises(ValueError, match=message):
        CalendarEncoder(**options).fit(frame)


@pytest.mark.parametrize(
    ("freq", "day", "row"),
    [
        ("BMS", "06-01", "2024-06-03"),
        ("BME", "03-31", "2024-03-29"),
        ("BQE", "01-01", "2024-03-29"),
        ("SMS", "08-15", "2024-08-15"),
        ("SME", "08-16", "2024-08-31"),
    ],
)
def test_a_row_on_a_set_day_of_the_month_covers_its_whole_period(freq, day, row):
    rows = pd.DataFrame({"ds": pd.date_range("2024-01-01", "2024-12-31", freq=freq)})
    flags = CalendarEncoder(cycles=[], events={"fair": [day]}, width=0).fit_transform(rows)
    assert rows["ds"][flags["ds_fair"] == 1].tolist() == [pd.Timestamp(row)]


def test_holidays_that_the_library_renames_keep_their_columns(monkeypatch):
    days = pd.DataFrame({"ds": pd.date_range("2033-01-01", periods=365)})
    encoder = CalendarEncoder(holidays="IT", cycles=[], width=0).fit(days)
    expected, real = encoder.transform(days), holidays.country_holidays
    monkeypatch.setattr(
        holidays, "country_holidays", lambda *a, **k: real(*a, **k | {"language": "th"})
    )
    pd.testing.assert_frame_equal(encoder.transform(days), expected)
    assert expected["ds_easter_sunday"].idxmax() == 106  # 17 April


def test_holidays_that_were_saved_by_older_names_alone_are_found():
    days = pd.DataFrame({"ds": pd.to_datetime(["2024-03-31", "2024-11-01", "2024-12-25"])})
    encoder = CalendarEncoder(holidays="IT", cycles=[], freq="D").fit(days)
    encoder.holidays_ = None
    encoder.widths_ = dict.fromkeys(["Pasqua di Resurrezione", "Tutti i Santi", "Natale"], 0.0)
    with pytest.warns(UserWarning, match="'Tutti i Santi': 'Ognissanti'"):
        np.testing.assert_array_equal(encoder.encode(days["ds"]), np.eye(3))
    encoder.widths_ = {"Zzz": 0.0}
    with pytest.raises(ValueError, match=r"no longer has \['Zzz'\]"):
        encoder.encode(days["ds"])
