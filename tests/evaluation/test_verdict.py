import numpy as np
import pandas as pd
import pytest

from hiergraph.evaluation.ceiling import ceiling
from hiergraph.evaluation.published import beside_published
from hiergraph.evaluation.scores import HeldOut, Scores
from hiergraph.evaluation.verdict import judge

RNG = np.random.default_rng(0)
SIGNAL = RNG.uniform(-0.4, 0.4, 4000)
Y = RNG.binomial(1, 0.5 + SIGNAL)
UNSEEN = np.arange(4000) % 2 == 1


def scores(**shares):
    """Methods that capture the given shares of the signal, on seen and on unseen codes."""
    predictions = {
        (name.replace("_", " "), "xgboost"): 0.5 + SIGNAL * np.where(UNSEEN, unseen, seen)
        for name, (seen, unseen) in {"no_code": (0, 0), **shares}.items()
    }
    values = {name: own for (name, _), own in predictions.items()}
    held_out = HeldOut(Y, np.arange(4000) // 10, 50 * ~UNSEEN, UNSEEN, predictions, values)
    return Scores(held_out, "binary")


def verdict(flat, tree):
    candidates = {"no code": "a", "flat blend": "b", "tree blend": "c"}
    return judge(scores(flat_blend=flat, tree_blend=tree), "sku", candidates)


def test_a_tie_goes_to_the_simpler_method():
    found = verdict(flat=(1, 0), tree=(1, 0))
    assert (found.method, found.python) == ("flat blend", "b")
    assert "the hierarchy makes no clear difference on seen and unseen" in found.explanation


def test_a_small_gain_on_seen_codes_does_not_buy_a_large_loss_on_unseen_ones():
    assert verdict(flat=(0.5, 0), tree=(1, -1)).method == "flat blend"


def test_a_gain_that_the_encoded_value_cannot_account_for_is_taken_for_luck():
    lucky = scores(flat_blend=(1, 1))
    lucky.held_out.values["flat blend"] = 0.5 + RNG.permutation(SIGNAL)
    found = judge(lucky, "sku", {"no code": "a", "flat blend": "b"})
    assert found.decision == "not enough evidence" and "not firm enough" in found.explanation


@pytest.mark.parametrize(
    ("share", "most", "headline"),
    [
        (0, 0.1, "No effect found. Leave sku out"),
        (0, 0.8, "No effect found, but not enough evidence to judge sku. Keeping it"),
        (0.1, 0.1, "Not enough evidence to judge sku. Keeping it, with the flat blend, is safest."),
    ],
)
def test_a_code_goes_only_when_a_gain_is_ruled_out(share, most, headline):
    noisy = scores(flat_blend=(share, 0))
    noisy.held_out.values["flat blend"] = np.full(4000, 0.5)
    found = judge(noisy, "sku", {"no code": "a", "flat blend": "b"}, most)
    assert found.headline.startswith(headline)
    assert (found.method == "no code") == ("Leave" in headline)


def test_the_joint_model_gets_no_credit_for_what_it_gains_without_the_code():
    found = scores(flat_blend=(0, 0), **{"joint_model": (1, 1), "joint_model,_no_code": (1, 1)})
    candidates = dict.fromkeys(["no code", "flat blend", "joint model"], "")
    assert judge(found, "sku", candidates).method == "no code"


@pytest.mark.parametrize("spread", [0.1, 0.15])
def test_the_ceiling_is_above_what_the_best_blend_would_gain(spread):
    # A code of 20 rows has a credibility of 20 v / (20 v + 1), and so removes that much of v.
    code, variance, covered = np.arange(2000) // 20, spread**2, 0
    gain = 100 * variance * 20 * variance / (20 * variance + 1) / (1 + variance)
    for rng in map(np.random.default_rng, range(50)):
        y = rng.normal(scale=spread, size=100)[code] + rng.normal(size=2000)
        rows, predictions = np.arange(2000), {("no code", "xgboost"): np.zeros(2000)}
        held_out = HeldOut(y, code, 0 * code, code >= 0, predictions, rows=rows)
        covered += ceiling(held_out, "regression", [code], rows) > gain
    assert covered >= 48


def test_paired_differences_find_a_gap_that_overlapping_bars_hide():
    found = scores(best=(0.55, 0.55), other=(0.5, 0.5))
    bars = found.table().query("model == 'xgboost' and metric == 'gain' and split == 'seen'")
    best, other = bars.iloc[1], bars.iloc[2]
    gap = found.differences("best").query("method == 'other' and metric == 'gain'").iloc[0]
    assert other["high"] > best["low"] and gap["high"] < 0
    assert gap["value"] == pytest.approx(other["value"] - best["value"])


def test_harm_on_unseen_codes_is_said_outright():
    found = verdict(flat=(1, -1), tree=(1, -1))
    assert "helps on seen codes, and does harm on unseen codes" in found.explanation
    assert "Score new codes with a model that leaves the column out" in str(found)


def test_published_findings_repeat_fail_or_drown_in_noise():
    claims = [("good", "no code"), ("bad", "good"), ("good", "same")]
    published = {
        "pr_auc": {"xgboost": {name: [0.5, 0.5] for name in ("good", "bad", "same", "no code")}},
        "findings": [{"says": "", "higher": a, "lower": b, "split": "seen"} for a, b in claims],
    }
    ours = scores(good=(1, 1), bad=(-1, -1), same=(0.9, 0.9))
    outcomes = beside_published(ours, pd.Series(), published)["Findings"]["Outcome"]
    assert outcomes.tolist() == ["repeats", "does not repeat", "within noise"]
