import numpy as np
import pandas as pd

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
        (name.replace("_", " "), model): 0.5 + SIGNAL * np.where(UNSEEN, unseen, seen)
        for name, (seen, unseen) in {"no_code": (0, 0), **shares}.items()
        for model in ("xgboost", "alone")
    }
    return Scores(HeldOut(Y, np.arange(4000) // 10, 50 * ~UNSEEN, UNSEEN, predictions), "binary")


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
    lucky.held_out.predictions["flat blend", "alone"] = 0.5 + RNG.permutation(SIGNAL)
    found = judge(lucky, "sku", {"no code": "a", "flat blend": "b"})
    assert found.method == "no code" and "not firm enough" in found.explanation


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
