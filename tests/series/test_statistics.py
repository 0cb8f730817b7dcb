import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.tsa.stattools import acf

from hiergraph import SeriesProfiler

CYCLES = {"weekly": 7, "monthly": 365.25 / 12, "quarterly": 365.25 / 4, "yearly": 365.25}


def profiles(*series, freq="D", **options):
    frames = [
        pd.DataFrame(
            {"unique_id": i, "ds": pd.date_range("2000", periods=len(y), freq=freq), "y": y}
        )
        for i, y in enumerate(series)
    ]
    return SeriesProfiler(freq, **options).fit_transform(pd.concat(frames)).set_index("unique_id")


def wave(n, period, noise=0.1, slope=0.0):
    t = np.arange(n)
    return (
        10
        + slope * t
        + np.sin(2 * np.pi * t / period)
        + np.random.default_rng(0).normal(0, noise, n)
    )


@pytest.mark.parametrize("n", [500, 768])
def test_statistics_match_scipy_and_statsmodels(n):
    y = wave(n, 7, noise=1, slope=0.01)
    line = scipy.stats.linregress(np.arange(n), y)
    expected = {
        "mean": y.mean(),
        "median": np.median(y),
        "std": y.std(ddof=1),
        "cv": scipy.stats.variation(y, ddof=1),
        "min": y.min(),
        "max": y.max(),
        "range": np.ptp(y),
        "iqr": scipy.stats.iqr(y),
        "skewness": scipy.stats.skew(y),
        "kurtosis": scipy.stats.kurtosis(y),
        "trend_slope": line.slope,
        "relative_slope": line.slope / y.mean(),
        "trend_strength": line.rvalue**2,
        "last": y[-1],
        "naive_mae": np.abs(np.diff(y)).mean(),
        "recent_ratio": y[-28:].mean() / y.mean(),
        "yearly_ratio": y[-28:].mean() / y[-393:-365].mean(),
        "length": n,
        **{f"q{q:02}": np.percentile(y, q) for q in (5, 25, 75, 90, 95)},
        **{f"mean_last_{span}": y[-span:].mean() for span in (7, 28, 90)},
        **{f"acf_{lag}": acf(y, nlags=365)[lag] for lag in (1, 7, 14, 28, 90, 365)},
    }
    assert profiles(y).loc[0, list(expected)].to_dict() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("n", "nfft"), [(500, 512), (768, 768)])
def test_spectrum_matches_scipys_periodogram(n, nfft):
    y = wave(n, 7, noise=1, slope=0.01)
    frequency, power = (
        part[1:] for part in scipy.signal.periodogram(y, nfft=nfft, detrend="linear")
    )
    found = profiles(y).loc[0]
    assert found.dominant_frequency == frequency[power.argmax()] == pytest.approx(1 / 7, abs=2e-3)
    assert found.dominant_power == pytest.approx(power.max() / power.sum(), rel=1e-4)
    assert found.spectral_entropy == pytest.approx(scipy.stats.entropy(power, base=nfft // 2), 1e-4)


def test_seasonal_figures_match_a_two_way_analysis_of_variance():
    y = wave(143, 7, noise=0.5, slope=0.05)
    table = pd.DataFrame({"y": y[3:], "week": np.arange(140) // 7, "day": np.arange(140) % 7})
    table["y"] -= np.polyfit(np.arange(20), table.groupby("week").y.mean(), 1)[0] * table.day / 7
    _, days, error = anova_lm(ols("y ~ C(week) + C(day)", table).fit()).mean_sq
    pattern = (days - error) / 20
    found = profiles(y).loc[0]
    assert found.seasonal_strength == pytest.approx(pattern / (pattern + error))
    assert found.residual_strength == pytest.approx(error / y.var(ddof=1))
    detrended = scipy.signal.detrend(y).var(ddof=1)
    assert found.weekly_seasonality == pytest.approx(pattern * 6 / 7 / detrended)


def test_intermittency_can_be_worked_out_on_paper():
    found = profiles([0, 2, 0, 0, 6, 0, 0, 0]).loc[0]
    names = ["zero_share", "demand_interval", "nonzero_mean", "nonzero_cv2", "steps_since_demand"]
    assert found[names].tolist() == pytest.approx([0.75, 4, 4, 0.25, 3])


@pytest.mark.parametrize("cycle", CYCLES)
def test_each_cycle_shows_in_its_own_column_alone(cycle):
    found = profiles(wave(1100, CYCLES[cycle], slope=0.01)).loc[0].filter(like="_seasonality")
    assert found.pop(f"{cycle}_seasonality") > 0.6
    assert found.max() < 0.02


def test_noise_and_trends_are_not_seasonal():
    noise = np.random.default_rng(0).normal(size=(100, 60))
    found = profiles(*noise, *(noise + np.arange(60) ** 1.5), freq="MS")
    assert found[["yearly_seasonality", "seasonal_strength"]].mean().max() < 0.06


@pytest.mark.parametrize(
    ("freq", "n", "season", "lags"),
    [
        ("h", 18_000, 24, [1, 12, 24, 48, 168, 672]),
        ("B", 600, 5, [1, 5, 10, 20, 64, 261]),
        ("W", 160, 365.25 / 7, [1, 2, 3, 4, 13, 52]),
        ("MS", 48, 12, [1, 2, 3, 4, 5, 12]),
        ("QS", 24, 4, [1, 2, 3, 4, 5, 6]),
    ],
)
def test_lags_and_seasons_follow_the_frequency(freq, n, season, lags):
    found = profiles(wave(n, season), freq=freq).loc[0]
    assert len(found) == 48
    assert found.filter(like="acf_").index.tolist() == [f"acf_{lag}" for lag in lags]
    assert found.seasonal_strength > 0.95
    assert found.n_undefined == 0


@pytest.mark.parametrize(("freq", "n", "period"), [("D", 800, 7), ("MS", 48, 12)])
@pytest.mark.parametrize("at", [0, 21, -1])
@pytest.mark.parametrize("size", [1e9, -1e3])
def test_one_spike_leaves_trend_and_seasonality_standing(freq, n, period, at, size):
    y = wave(n, period, slope=2 / n)
    spiked = y.copy()
    spiked[at] += size
    clean, found = (row for _, row in profiles(y, spiked, freq=freq).iterrows())
    shapes = clean.filter(regex="strength|seasonality|acf|entropy|frequency").index
    np.testing.assert_allclose(found[shapes], clean[shapes], atol=0.05)
    assert found.trend_slope == pytest.approx(clean.trend_slope, rel=0.1)
    assert (clean.spike_share, found.spike_share) == (0, 1 / n)
    assert found["range"] > 900


def test_degenerate_series_are_flagged_and_leave_others_alone():
    y = wave(800, 7)
    found = profiles([5], [4, 4, 4], [0, 0, 0], [0.1] * 800, y)
    assert np.isfinite(found).all(axis=None)
    assert found["mean"][:3].tolist() == [5, 4, 0]
    assert (found.n_undefined > 0).tolist() == [True, True, True, True, False]
    assert (found.loc[:3, ["std", "acf_1", "seasonal_strength", "spectral_entropy"]] == 0).all(
        axis=None
    )
    np.testing.assert_array_equal(found.loc[4], profiles(y).loc[0])
    assert profiles([5], undefined=np.nan)["std"].isna().all()


@given(st.lists(st.integers(1, 130), min_size=2, max_size=6), st.integers(0, 99))
def test_a_profile_does_not_depend_on_the_other_series(lengths, seed):
    rng = np.random.default_rng(seed)
    series = [rng.lognormal(size=n) * (rng.random(n) < 0.7) for n in lengths]
    np.testing.assert_allclose(profiles(*series).loc[0], profiles(series[0]).loc[0], atol=1e-6)


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=70))
def test_any_values_give_finite_statistics_in_range(y):
    found = profiles(y).loc[0]
    assert np.isfinite(found).all()
    assert found.filter(regex="strength|seasonality|share|entropy|power").between(0, 1).all()


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_shapes_do_not_depend_on_the_unit(scale):
    y = wave(800, 7, slope=0.01)
    shapes = profiles(y, y * scale).filter(regex="strength|season|acf|dominant|entropy|cv|ratio")
    np.testing.assert_allclose(shapes.loc[1], shapes.loc[0], atol=1e-6)
