"""`drift` on planted shifts, on none, and by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from hiergraph import BlendClassifier, BlendEncoder, BlendRegressor, Hierarchy
from hiergraph.cli import main
from hiergraph.datasets import simulate_loans

pytestmark = pytest.mark.filterwarnings("ignore:.*no known ancestor")
NAICS = {"NAICS": Hierarchy.naics()}
loans = simulate_loans(40_000, 400)
X, MARGIN = loans.X, logit(loans.probability)
SUBSECTOR = X["NAICS"].str[:3]
SHIFTED = SUBSECTOR.value_counts().index[3]
KINDS = {
    "encoder": lambda task: BlendEncoder(NAICS, task=task),
    "model": lambda task: (BlendClassifier if task == "binary" else BlendRegressor)(
        NAICS, task=task, base="linear"
    ),
}


def drawn(task, margin, rng):
    if task == "binary":
        return rng.binomial(1, expit(margin))
    return rng.poisson(np.exp(margin)) if task == "count" else 100 * rng.normal(margin, 2)


@pytest.mark.parametrize("task", ["binary", "regression", "count"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_shifted_subsector_is_named_first(kind, task):
    later = np.arange(len(X)) >= 20_000
    y = drawn(task, MARGIN + 1.0 * (later & (SUBSECTOR == SHIFTED)), np.random.default_rng(0))
    first = KINDS[kind](task).fit(X[~later], y[~later]).drift(X[later], y[later]).moved.iloc[0]
    assert (first["code"], first["what"]) == (SHIFTED, "outcome") and first["z"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "regression", "count"])
@pytest.mark.parametrize("kind", KINDS)
def test_with_no_shift_hardly_any_run_names_a_node(kind, task):
    alarms = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        old, new = rng.permutation(len(X))[:12_000].reshape(2, -1)
        y = drawn(task, MARGIN, rng)
        alarms += (
            len(KINDS[kind](task).fit(X.iloc[old], y[old]).drift(X.iloc[new], y[new]).moved) > 0
        )
    assert alarms <= 2


def test_shares_and_stability_by_hand():
    old = pd.DataFrame({"c": ["a"] * 500 + ["b"] * 500})
    encoder = BlendEncoder("c").fit(old, [0, 1] * 500)
    found = encoder.drift(pd.DataFrame({"c": ["a"] * 800 + ["b"] * 200}))
    assert found.stability["psi"].item() == pytest.approx(0.3 * np.log(1.6) - 0.3 * np.log(0.4))
    assert set(found.moved["code"]) == {"a", "b"} and set(found.moved["what"]) == {"share"}
    found = encoder.drift(pd.DataFrame({"c": list("abcd")}), [1, None, 1, None])
    assert found.new_codes["c"] == 0.5 and "No node has moved" in str(found)
    assert found.nodes[["actual", "expected"]].iloc[0].tolist() == pytest.approx([2, 1])
    with pytest.raises(ValueError, match="y has 'x', and training had 0, 1"):
        encoder.drift(old, ["x"] * 1000)


def test_classes_and_sets_of_codes_are_compared():
    rng = np.random.default_rng(0)
    codes = rng.integers(20, size=(4000, 2))
    rows, y = pd.DataFrame({"c": codes.tolist()}), rng.choice(list("pqr"), 4000)
    model = BlendClassifier("c", base="linear").fit(rows, y)
    first = model.drift(rows, np.where((codes == 7).any(axis=1), "q", y)).moved.iloc[0]
    assert (first["code"], first["class"]) == ("7", "q")
    assert BlendEncoder("c").fit(rows, y).drift(rows, y).moved.empty


@pytest.mark.parametrize("model", [[], ["--model", "--base", "linear"]])
def test_the_command_writes_tables_and_a_picture(tmp_path, monkeypatch, capsys, model):
    monkeypatch.chdir(tmp_path)
    rows = loans.loans[:8000].assign(day=np.arange(8000) // 500)
    rows[:4000].to_csv("old.csv", index=False)
    outcome = rows["default"].mask(SUBSECTOR[:8000] == SHIFTED, 1).mask(rows["day"] == 15)
    rows.assign(default=outcome)[4000:].drop(columns="day").to_csv("new.csv", index=False, sep=";")
    for command in (
        [
            *[
                "fit",
                "old.csv",
                "--target",
                "default",
                "--code",
                "NAICS:naics",
                "--time",
                "day",
                "--out",
                "m",
            ],
            *model,
        ],
        ["apply", "m", "new.csv", "--out", "scored.csv"],
        ["drift", "m", "new.csv", "--target", "default", "--out", "drift"],
    ):
        with pytest.raises(SystemExit) as stop:
            main(command)
        assert not stop.value.code
    assert "have a new code" in capsys.readouterr().out
    assert pd.read_csv("drift/moved.csv", dtype=str)["code"][0].startswith(SHIFTED)
    assert (tmp_path / "drift" / "moved.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", [BlendEncoder, BlendRegressor])
def test_outcomes_need_an_exposure_exactly_if_training_had_one(kind):
    rng = np.random.default_rng(0)
    rows, years = pd.DataFrame({"c": rng.integers(20, size=2000)}), rng.uniform(0.1, 0.9, 2000)
    y = 1.0 + rng.poisson(2 * years)
    fitted = kind("c").fit(rows, y, exposure=years)
    assert fitted.drift(rows).moved.empty
    with pytest.raises(ValueError, match="Training had an exposure"):
        fitted.drift(rows, y)
    with pytest.raises(ValueError, match="Training had no exposure"):
        kind("c", task="count").fit(rows, y).drift(rows, y, exposure=years)
    # Rows with no outcome yet need no exposure.
    y[:2], years[:2] = np.nan, [0, np.nan]
    assert fitted.drift(rows, y, exposure=years).moved.empty


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_amounts_count_by_their_effective_rows(task):
    rng = np.random.default_rng(0)

    def rows(shift=0):
        code = rng.integers(60, size=8000)
        y = drawn(task, code / 60 - 2 + shift * (code == 7), rng)
        return pd.DataFrame({"c": code, "w": rng.lognormal(10, 1, 8000).round(), "y": y})

    encoder = BlendEncoder("c").fit(rows(), "y", "w")
    assert sum(len(encoder.drift(rows(), "y", "w").moved) > 0 for _ in range(10)) <= 1
    assert encoder.drift(rows(3), "y", "w").moved["code"][0] == "7"


@pytest.mark.parametrize("predictors", [[], ["x"]])
@pytest.mark.parametrize("task", ["binary", "regression", "count"])
def test_an_encoder_in_time_expects_the_latest_means(task, predictors):
    rng = np.random.default_rng(0)

    def rows(t, shift=0):
        code, x = rng.integers(30, size=len(t)), rng.normal(size=len(t))
        margin = (np.sin(code) + 0.3) * t / 5 + x / 2 + shift * (code == 3)
        return pd.DataFrame({"c": code, "t": t, "x": x, "y": drawn(task, margin, rng)})

    encoder = BlendEncoder("c", task=task, time="t", predictors=predictors)
    encoder.fit(rows(np.arange(20_000) % 10), "y")
    assert encoder.drift(rows(np.full(3000, 9)), "y").moved.empty
    assert encoder.drift(rows(np.full(3000, 9), -3), "y").moved["code"][0] == "3"


def test_blank_text_is_no_outcome_and_untested_outcomes_are_named():
    rows, y = pd.DataFrame({"c": list("ab") * 50}), np.resize(["Y", "N", "N", "Y"], 100)
    found = BlendEncoder("c").fit(rows, y).drift(rows, ["", " ", *y[2:]])
    assert found.nodes["actual"][0] == 49 and not found.untested
    sets = rows.map(list)
    found = BlendEncoder("c").fit(sets, y).drift(sets, y)
    assert found.untested == ["c"] and "No node has moved" not in str(found)
