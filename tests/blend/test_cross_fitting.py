import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy
from hiergraph.datasets import simulate_loans

NAICS = {"NAICS": Hierarchy.naics()}
loans = simulate_loans(1200, 60)
X, y = loans.X, loans.y.to_numpy()
customer = np.arange(len(X)) // 4


def encoded(y, groups=None, **settings):
    return BlendEncoder(NAICS, **settings).fit_transform(X, y, groups=groups)["NAICS"].to_numpy()


def flipped(rows):
    return np.where(rows, 1 - y, y)


@pytest.mark.parametrize("blend", ["sigmoid", "m-estimate"])
def test_each_fold_gets_the_fit_of_the_others(blend):
    cv, found = KFold(4), encoded(y, blend=blend, cv=KFold(4))
    for train, test in cv.split(X):
        alone = (
            BlendEncoder(NAICS, blend=blend).fit(X.iloc[train], y[train]).transform(X.iloc[test])
        )
        np.testing.assert_allclose(found[test], alone["NAICS"])


@pytest.mark.parametrize("cv", [5, StratifiedKFold(3, shuffle=True, random_state=0)])
def test_a_rows_own_target_does_not_move_its_value(cv):
    row = np.arange(len(X)) == 17
    before, after = (encoded(target, blend="sigmoid", cv=cv) for target in (y, flipped(row)))
    assert before[row] == after[row] and (before != after).any()


@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
def test_a_customers_targets_do_not_move_their_values(cv):
    rows = customer == 9
    before, after = (encoded(t, customer, blend="sigmoid", cv=cv) for t in (y, flipped(rows)))
    assert (before[rows] == after[rows]).all() and (before != after).any()


@pytest.mark.parametrize(
    "settings",
    [{}, {"blend": "sigmoid"}, {"embedder": GraphEmbedder(epochs=5)}, {"task": "regression"}],
)
def test_later_targets_do_not_move_earlier_rows(settings):
    position = np.arange(len(X))
    before, middle, last = (
        encoded(target, cv=TimeSeriesSplit(3), **settings)
        for target in (y, flipped(position >= 600), flipped(position >= 900))
    )
    assert (before == last).all() and (before == middle)[:900].all()
    assert (before != middle)[900:].any()
    assert before[:300].mean() == pytest.approx(y[:300].mean(), abs=0.03)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (ShuffleSplit(5, test_size=0.5, random_state=0), None, "overlap"),
        ([(np.arange(1200), np.arange(600))], None, "trains on its own test rows"),
        (list(KFold(7).split(X)), customer, "group on both sides"),
    ],
)
def test_splits_that_would_leak_are_refused(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        encoded(y, groups, cv=cv)


@pytest.mark.parametrize(
    "settings",
    [
        {"jitter": 0},
        {"predictors": []},
        {"blend": "sigmoid"},
        {"embedder": GraphEmbedder(epochs=5), "jitter": 0},
    ],
)
def test_values_are_uncorrelated_with_a_noise_target(settings):
    rows = simulate_loans(20_000, 5000).X
    noise = np.random.default_rng(3).integers(2, size=len(rows))
    found = BlendEncoder(NAICS, **settings).fit_transform(rows, noise)["NAICS"]
    assert abs(np.corrcoef(found, noise)[0, 1]) < 0.03


@pytest.mark.parametrize("output", ["value", "effect"])
@pytest.mark.parametrize("task", ["binary", "regression", "count"])
def test_a_code_without_effect_gives_a_model_no_noise_to_fit(task, output):
    noise = np.random.default_rng(0).permutation(y)
    found = encoded(noise, task=task, output=output)
    assert np.ptp(found) == 0 and found[0] == pytest.approx(y.mean() if output == "value" else 0)
    assert np.ptp(encoded(y, task=task, output=output)) > 0.1


def test_a_seed_fixes_the_result_and_leaves_global_state_alone():
    state = np.random.get_bit_generator().state["state"]["key"].copy()
    assert (encoded(y) == encoded(y)).all() and (encoded(y) != encoded(y, random_state=1)).any()
    assert (np.random.get_bit_generator().state["state"]["key"] == state).all()


def test_a_tenth_of_the_rows_meet_their_code_as_new():
    rows = simulate_loans(30_000, 600)
    big = rows.X["NAICS"].map(rows.X["NAICS"].value_counts()).between(30, 300)
    for hide in (0.0, 0.1):
        encoder = BlendEncoder(NAICS, extras="count", hide=hide)
        new = encoder.fit_transform(rows.X, rows.y)["NAICS_count"][big] == 0
        assert new.mean() == pytest.approx(hide, abs=0.03)


def test_fit_transform_leaves_the_same_encoder_as_fit():
    crossed = BlendEncoder(NAICS)
    crossed.fit_transform(X, y)
    pd.testing.assert_frame_equal(crossed.transform(X), BlendEncoder(NAICS).fit(X, y).transform(X))


def test_an_opening_rows_own_target_does_not_move_its_value():
    row, settings = np.arange(len(X)) == 17, {"blend": "sigmoid", "cv": TimeSeriesSplit(3)}
    before, after = encoded(y, **settings), encoded(flipped(row), **settings)
    assert before[row] == after[row] and (before != after)[:300].any()
