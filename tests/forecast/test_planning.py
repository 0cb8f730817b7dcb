"""What a demand planner needs of the defaults, on simulated sales whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.tsa.holtwinters import SimpleExpSmoothing

from hiergraph import Forecaster
from hiergraph.forecast.quantiles import LEVELS, from_moments, interpolated
from hiergraph.forecast.scaling import without_spikes
from hiergraph.forecast.simple import seasonal_pattern, smooth


@pytest.mark.slow
def test_slow_sellers_add_up_and_their_median_is_zero(long):
    y = np.random.default_rng(0).poisson(0.1, (100, 200))
    forecast = Forecaster(28).fit(long(y)).predict(quantiles=[0.5, 0.97])
    assert forecast["forecast"].mean() == pytest.approx(0.1, rel=0.07)
    assert forecast.iloc[:, -2:].median().tolist() == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("n_days", "back"), [(60, 1), (120, 3)])
def test_one_spike_leaves_the_next_week_alone(long, n_days, back):
    y = np.random.default_rng(0).poisson(27, (20, n_days))
    y[:, -back] *= 10
    assert Forecaster(7).fit(long(y)).predict()["forecast"].between(20, 36).all()


@pytest.mark.slow
def test_a_price_cut_lifts_cheap_and_dear_items_alike(long):
    rng, prices = np.random.default_rng(0), np.geomspace(0.5, 50, 40)[:, None]
    cut = np.where(rng.random((40, 200)) < 0.15, 0.8, 1)
    rows = long(rng.poisson(30 / cut**2), price=prices * cut)
    fitted = Forecaster(7, future_columns=["price"]).fit(rows)
    usual, lifted = (
        fitted.predict(future=long(np.zeros((40, 207)), price=prices * np.full(207, share)))
        for share in (1, 0.8)
    )
    by_price = [each["forecast"].to_numpy().reshape(4, -1).sum(axis=1) for each in (usual, lifted)]
    np.testing.assert_allclose(by_price[1] / by_price[0], 1.5625, atol=0.08)


@pytest.mark.parametrize("noise", [0, 3])
def test_a_short_trend_goes_on(quick, long, noise):
    line = 100 + 10.0 * np.arange(48)
    y = line[:36] + np.random.default_rng(0).normal(0, noise, 36)
    fitted = quick(12, "MS", quantiles=[0.1, 0.9]).fit(long(y[None], "MS"))
    forecast = fitted.predict()
    np.testing.assert_allclose(forecast["forecast"], line[36:], rtol=0.02)
    assert (forecast["forecast_q10"] <= line[36:]).all()
    assert (line[36:] <= forecast["forecast_q90"]).all()
    assert fitted.weights_.idxmax() == "trend"


def test_calibration_gives_even_an_untrained_network_true_intervals(quick, long):
    y = np.random.default_rng(0).normal(100, 10, (100, 107))
    forecast = quick().fit(long(y[:, :100])).predict(quantiles=[0.1, 0.25, 0.9])
    below = (y[:, 100:].reshape(-1, 1) <= forecast.iloc[:, -3:]).mean()
    np.testing.assert_allclose(below, [0.1, 0.25, 0.9], atol=0.04)


def test_a_blanked_stock_out_does_not_lower_the_forecast(quick, long):
    y = np.random.default_rng(0).poisson(30, (10, 90)).astype(float)
    y[:, -12:-2] = np.nan
    forecast = quick(fill="nan").fit(long(y)).predict()
    assert forecast["forecast"].mean() == pytest.approx(30, rel=0.05)


def test_only_lone_spikes_of_a_steady_seller_are_cut_back():
    steady = np.resize([9.0, 10, 11], 30)
    rows = np.stack([steady, steady, np.zeros(30), steady])
    rows[0, 5], rows[1, -3:], rows[2, 5], rows[3, :15] = 100, 100, 100, np.nan
    rows[3, 20] = 100
    expected = rows.copy()
    expected[0, 5] = 11
    np.testing.assert_array_equal(without_spikes(rows, 2), expected)


def test_smoothing_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    y = 50 + rng.normal(size=400).cumsum() + rng.normal(0, 2, 400)
    fits = [
        SimpleExpSmoothing(y, initialization_method="heuristic").fit(gain, optimized=False)
        for gain in (0.1, 0.2, 0.35, 0.6, 0.9)
    ]
    means, _ = smooth(y[None], np.ones((1, 400)), 3, np.zeros(1))
    np.testing.assert_allclose(means[0, 0], min(fits, key=lambda fit: fit.sse).forecast(3))


@given(st.lists(st.floats(0.5, 1.5), min_size=3, max_size=12), st.integers(3, 5))
def test_a_pattern_without_noise_is_found_whole(factors, n_cycles):
    factors = np.array(factors) / np.mean(factors)
    y = np.tile(factors, n_cycles)[None, 1:]
    found = seasonal_pattern(np.vstack([50 * y, 4 * y - 20]), len(factors))
    np.testing.assert_allclose(found.factor[0], factors, atol=0.01)
    np.testing.assert_allclose(found.shift[1], 4 * (factors - 1), atol=0.04)


def test_quantiles_from_moments_are_a_gammas_and_a_normals():
    found = from_moments(np.full(2, 10.0), np.full(2, 4.0), np.array([0, -np.inf]), LEVELS)
    np.testing.assert_allclose(found[0], stats.gamma.ppf(LEVELS, 6.25, scale=1.6), rtol=0.01)
    wanted = [0.001, 0.3, 0.95]
    np.testing.assert_allclose(
        interpolated(found[1], LEVELS, wanted), stats.norm.ppf(wanted, 10, 4)
    )
