"""Time, several codes, weights, exposure, the positive class, copies, and the joint model."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from hiergraph import Hierarchy, evaluate
from hiergraph.evaluation.design import plan
from hiergraph.evaluation.methods import default_methods
from hiergraph.evaluation.problem import Problem
from hiergraph.evaluation.roles import Roles
from hiergraph.evaluation.trial import predict_held_out

TREE = Hierarchy.from_prefixes([1])


def table(rows=1000, spread=0.0, seed=0):
    """100 codes with effects of this ``spread``, a useless ``x``, and ten years."""
    rng = np.random.default_rng(seed)
    code = rng.integers(100, size=rows)
    effect = rng.normal(scale=spread, size=100)[code]
    columns = {"c": [f"{c:02}" for c in code], "x": rng.normal(size=rows), "effect": effect}
    year = 2010 + np.arange(rows) * 10 // rows
    return pd.DataFrame(columns).assign(year=year, y=rng.binomial(1, expit(effect)))


def posed(rows, predictors=None, **options):
    return Problem.of(rows, "y", "c", TREE, **options).with_predictors(predictors)


PLAIN = table()[["c", "x", "y"]]
COPIED = {
    "a predictor": (PLAIN, 2, None),
    "a fresh id": (PLAIN, 2, ["x"]),
    "many copies of few rows": (PLAIN[:150], 9, None),
    "a column that is not used": (PLAIN, 2, []),
    "an id alone": (PLAIN.assign(x="row " + PLAIN.index.astype(str)), 2, None),
    "a target of many values": (PLAIN[["c"]].assign(y=PLAIN["x"]), 2, None),
}


@pytest.mark.parametrize("study", [False, True])
@pytest.mark.parametrize("shown_by", COPIED)
def test_copies_stay_on_one_side_and_are_counted(shown_by, study):
    rows, times, predictors = COPIED[shown_by]
    copied = pd.concat([rows, *[rows[::3]] * (times - 1)] if times == 2 else [rows] * times)
    if shown_by == "a fresh id":
        copied["id"] = range(len(copied))
    design = plan(posed(copied, predictors), study, None, 0)
    for split in design.splits:
        assert not set(copied.index[split.train]) & set(copied.index[split.test])
    assert design.notes[0].startswith(f"{len(copied) - len(rows):,} row(s) are copies")


def test_with_only_a_code_and_two_classes_a_doubled_table_is_found_and_a_plain_one_is_not():
    rows = PLAIN[["c", "y"]]
    assert posed(rows).copies.n_rows == 0
    doubled = pd.concat([rows] * 2, ignore_index=True)
    for split in plan(posed(doubled), False, None, 0).splits:
        assert not (doubled.iloc[split.train].value_counts() % 2).any()


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "columns"), [(0, "cxy"), (1, "cy")])
def test_a_coin_flip_present_twice_shows_no_effect(seed, columns):
    rows = table(3000, seed=seed)[list(columns)]
    result = evaluate(pd.concat([rows] * 2), "y", "c", TREE)
    assert result.verdict.headline.startswith("No effect found")
    assert any(note.startswith("3,000 row(s) are copies") for note in result.notes)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_weak_code_is_kept(seed):
    verdict = evaluate(table(3000, 0.25, seed)[["c", "y"]], "y", "c").verdict
    assert verdict.decision != "leave out" and verdict.method != "no code"


@pytest.mark.parametrize(
    "written", [int, float, "{}-06-30".format, lambda year: pd.Timestamp(year, 1, 1, tz="UTC")]
)
def test_each_of_the_last_years_is_tested_on_all_before_it(written):
    rows = table().sample(frac=1, random_state=0, ignore_index=True)
    rows.loc[(rows["year"] == 2019) & (rows["c"] < "2"), "c"] += "x"
    problem = posed(rows.assign(year=rows["year"].map(written)), ["x"], roles=Roles(time="year"))
    for year, split in zip((2019, 2018, 2017), plan(problem, False, None, 0).splits, strict=True):
        past, now = rows[rows["year"] < year], rows[rows["year"] == year]
        assert split.train.tolist() == past.index.tolist()
        assert sorted(split.test) == now.index.tolist()
        assert split.unseen.tolist() == now.index[~now["c"].isin(past["c"])].tolist()


def test_a_later_copy_of_a_training_row_is_not_tested():
    rows = table()
    rows = pd.concat([rows, rows[:50].assign(year=2019)], ignore_index=True)
    splits = plan(posed(rows, ["x"], roles=Roles(time="year")), False, None, 0).splits
    assert splits[0].test.max() == 999


@pytest.mark.slow
def test_no_later_target_reaches_a_fit_in_time_with_weights_and_two_codes():
    rows = table(spread=1).assign(d=lambda t: t.index % 17, w=lambda t: 1 + t["x"] ** 2)
    options = {"beside": {"d": None}, "roles": Roles("w", None, "year")}
    found = []
    for y in (rows["y"], rows["y"].mask(rows["year"] == 2019, 1 - rows["y"])):
        problem = posed(rows.assign(y=y), ["x"], **options)
        methods = default_methods(problem, [3], network=False, few=True)
        splits = plan(problem, False, 1, 0).splits
        found.append(predict_held_out(problem, methods, splits, [3], 0, lambda s, _: s)[0])
    assert ("joint model", "xgboost") in found[0].predictions
    np.testing.assert_equal(found[0].predictions, found[1].predictions)


@pytest.mark.slow
def test_a_code_whose_effect_reverses_in_the_last_year_does_harm():
    rows = table(3000, 1.5)[["c", "year", "y"]]
    rows["y"] = rows["y"].mask(rows["year"] == 2019, 1 - rows["y"])
    result = evaluate(rows, "y", "c", time="year", splits=1)
    assert result.verdict.headline == "Leave c out: it does harm."
    assert result.scores.sizes["all"][0] == 300 and "unseen" not in result.scores.sizes


@pytest.mark.slow
def test_each_code_is_judged_beside_the_others_and_one_of_two_twins_stays():
    rows = table(3000, 1.5)[["c", "y"]].assign(twin=lambda t: "t" + t["c"])
    result = evaluate(rows, "y", ["c", "twin"], splits=2)
    assert result.verdicts["c"].decision == "encode"
    assert result.verdicts["twin"].decision != "encode"
    worth = result.codes.query("split == 'seen'").set_index("code")
    assert worth["beside"].to_dict() == {"c": "", "twin": "c"}
    assert worth.loc["c", "low"] > 5 > 2 > worth.loc["twin", "high"]
    assert "twin" not in result.verdict.python and "  twin: " in str(result)


@pytest.mark.slow
def test_the_joint_model_is_advised_where_each_code_has_its_own_slope():
    rows = table(4000, 1.5)
    noise = np.random.default_rng(1).normal(size=4000)
    rows = rows[["c", "x"]].assign(y=rows["effect"] * np.sign(rows["x"]) + noise)
    result = evaluate(rows, "y", "c", splits=2, sizes=[3])
    assert result.verdict.headline == "Encode c with the joint model."
    assert (result.differences.query("split == 'seen'")["high"] < 0).all()


@pytest.mark.slow
def test_a_code_that_only_sets_the_exposure_is_of_no_use_given_it():
    rows = table(4000, 1).assign(years=lambda t: np.exp(t["effect"]))
    rows = rows[["c", "years"]].assign(y=np.random.default_rng(0).poisson(0.5 * rows["years"]))
    assert (
        evaluate(rows, "y", "c", task="count", predictors=[], splits=2).verdict.method != "no code"
    )
    result = evaluate(rows, "y", "c", exposure="years", splits=2)
    assert result.verdict.decision != "encode" and result.problem.predictors == []
    np.testing.assert_allclose(result.calibration["predicted"].median(), 0.5, atol=0.03)
    root = result.tree.loc[0]
    assert (root["rows"], root["raw"]) == (
        4000,
        pytest.approx(rows["y"].sum() / rows["years"].sum()),
    )


@pytest.mark.slow
def test_weights_decide_whose_rows_count_and_their_unit_does_not():
    rows = table(4000, 1.5)[["c", "y"]]
    heavy = rows.index % 2 == 0
    rows["y"] = rows["y"].where(heavy, 1 - rows["y"])
    weights = np.where(heavy, 100.5, 1.5)
    cents, dollars = (
        evaluate(rows.assign(w=unit * weights), "y", "c", weight="w", splits=2).verdict
        for unit in (99, 1)
    )
    assert cents.decision == "encode" and cents.overall.gain.low > 5
    assert cents.overall.gain == pytest.approx(dollars.overall.gain, abs=0.05)


def test_a_table_of_counts_is_its_cases():
    rows = PLAIN[["c", "y"]].sort_values(["c", "y"])
    problem = posed(rows.groupby(["c", "y"], as_index=False).size(), roles=Roles("size"))
    assert problem.X["c"].tolist() == rows["c"].tolist()
    assert problem.y.tolist() == rows["y"].tolist()


def test_the_positive_class_is_the_one_that_rates_speak_of():
    problem = posed(PLAIN.assign(y=PLAIN["y"].map({1: "bad", 0: "good"})), positive="bad")
    assert problem.y.tolist() == PLAIN["y"].tolist()
    assert problem.measure == "share with y = bad"


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"positive": 2}, "must name one of two classes"),
        ({}, {"weight": "x"}, "The weight 'x' is missing, infinite, negative"),
        ({}, {"weight": "y"}, "can't be the weight"),
        ({}, {"weight": "year", "time": "year"}, "a column each"),
        ({}, {"exposure": "year", "task": "binary"}, "An exposure divides a count"),
        ({"x": np.arange(1000) % 9}, {"exposure": "x"}, "exposure is zero"),
        ({"year": 2020}, {"time": "year"}, "'year' is 2020 in every row"),
        ({"year": "last spring"}, {"time": "year"}, "'year' holds 'last spring'"),
        ({}, {"time": "year", "splits": 4}, "from 1 to 3, the number of test periods"),
        ({}, {"time": "year", "study": True}, "turn the study off"),
        ({}, {"code": ["c", "C"]}, "each only once"),
        ({}, {"code": ["c", "year"], "hierarchy": TREE}, "Give each its own"),
    ],
)
def test_what_cannot_be_honoured_is_named(change, options, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(table().assign(**change), "y", **{"code": "c", "predictors": [], **options})
