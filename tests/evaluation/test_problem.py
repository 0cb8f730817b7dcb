import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest

from hiergraph import Hierarchy
from hiergraph.core.response import read_response
from hiergraph.datasets import read_table, simulate_loans
from hiergraph.evaluation.learning import learn_pyramid
from hiergraph.evaluation.problem import Problem
from hiergraph.predictors.matrix import one_hot
from hiergraph.predictors.screen import loss_removed

SIMULATED = simulate_loans(3000, 120)
LOANS = SIMULATED.loans
HONEST = list(SIMULATED.X.columns[1:])


def problem(table=LOANS, predictors=None, exclude=(), target="default", task="auto"):
    found = Problem.of(table, target, "NAICS", Hierarchy.naics(), task)
    return found.with_predictors(predictors, exclude)


def test_ancestors_ids_and_leaks_are_left_out_and_listed():
    code, rng = LOANS["NAICS"], np.random.default_rng(0)
    traps = {
        "sector": (code.str[:2].astype(int), "ancestor"),
        "subsector name": ("Trade " + code.str[:3], "ancestor"),
        "mistyped sector": (code.str[:2].mask(code.index < 5, "??"), "ancestor"),
        "title": ("Title of " + code, "ancestor"),
        "finer": (code.astype(int) * 10 + rng.integers(2, size=len(code)), "finer"),
        "loan number": (rng.permutation(len(code)), "an id"),
        "amount lost": (LOANS["default"] * rng.uniform(1, 9, len(code)), "leak"),
        "opened on": (
            pd.Series(rng.integers(1990, 2200, len(code))).map("7 May {}".format),
            "dates",
        ),
        "closed on": (
            pd.Series(pd.Timestamp(2020, 1, 1), code.index)[LOANS["default"] > 0],
            "leak",
        ),
    }
    found = problem(LOANS.assign(**{name: values for name, (values, _) in traps.items()}))
    assert found.predictors == HONEST
    for name, (_, reason) in traps.items():
        assert any(name in note and reason in note for note in found.notes())


def test_a_property_of_the_code_that_cuts_across_the_tree_is_a_fair_predictor():
    table = LOANS.assign(group=SIMULATED.codes["group"][LOANS["NAICS"]].to_numpy())
    assert problem(table).predictors == [*HONEST, "group"]


def test_named_predictors_are_kept_but_doubts_are_listed():
    table = LOANS.assign(paid=1 - LOANS["default"])
    found = problem(table, predictors=["PAID", "urban", "NoEmp"], exclude=["noemp"])
    assert found.predictors == ["paid", "urban"]
    assert list(found.choice.suspects) == ["paid"]


def test_rows_without_a_target_or_code_are_counted_and_stray_codes_shown():
    table = LOANS.astype({"default": float})
    table.loc[:2, "default"], table.loc[2:4, "NAICS"], table.loc[5, "NAICS"] = np.nan, " ", "9"
    table.loc[6:7, "NAICS"] = ["0", "000000"]
    found = problem(table)
    assert found.dropped == {"no default": 3, "no NAICS": 4}
    assert any("no ancestor" in note and "'9'" in note for note in found.notes())


def test_a_code_in_another_spelling_is_pointed_out():
    code = LOANS["NAICS"].mode()[0]
    table = LOANS.assign(NAICS=LOANS["NAICS"].mask(LOANS.index == 0, f"{code[:4]}-{code[4:]}"))
    (note,) = [note for note in problem(table).notes() if "only in format" in note]
    assert f"{code[:4]}-{code[4:]}" in note


def test_polars_and_text_targets_give_the_same_problem():
    words = pl.from_pandas(LOANS.assign(default=LOANS["default"].map({0: "no", 1: "yes"})))
    found = problem(words)
    assert (found.y == LOANS["default"]).all()
    assert found.measure == "share with default = yes"


def test_one_label_under_two_parents_is_two_codes():
    table = LOANS.assign(dept=LOANS["NAICS"].str[:2], item=LOANS["NAICS"].str[-1])
    found = Problem.of(table, "default", "item", Hierarchy.from_columns(["dept"]))
    assert len(found.codes) == len(table[["dept", "item"]].drop_duplicates())
    assert found.codes.index.is_unique


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"default": 1}, {}, "'default' is 1 in every row"),
        ({"NAICS": "541511"}, {}, "'NAICS' has 1 distinct code"),
        ({"default": np.where(LOANS.index == 7, np.inf, LOANS["NoEmp"])}, {}, "'default'.* 1 row"),
        ({"default": LOANS["default"].astype(str).mask(LOANS.index == 7, "oops")}, {}, "'oops'"),
        ({"default": np.resize(["yes", "no", "Yes"], 3000)}, {}, "only in case.*'Yes', 'yes'"),
        ({"default": np.resize(["yes", "no", "NA"], 3000)}, {}, "missing value: 'NA'"),
        ({}, {"predictors": ["default"]}, "is the target"),
        ({}, {"task": "ranking"}, "task must be one of"),
    ],
)
def test_what_cannot_be_evaluated_is_named(change, options, cause):
    with pytest.raises(ValueError, match=cause):
        problem(LOANS.assign(**change), **options)


def test_odd_labels_are_classes_if_the_task_says_so():
    table = LOANS.assign(default=np.resize(["AA", "Aa", "B"], 3000))
    assert problem(table, task="multiclass").classes == ("AA", "Aa", "B")


def test_the_leak_screen_measures_the_loss_on_other_rows():
    # Each row has nine others of its value, all of its class: (9 + 1/3) / 10 against 1/3.
    labels = pd.Series(list("abc") * 10)
    removed = 1 - np.log((9 + 1 / 3) / 10) / np.log(1 / 3)
    response = read_response(nw.from_native(labels.to_frame("y")), "auto", "y")
    assert loss_removed(np.arange(30) % 3, response) == pytest.approx(removed)


def test_the_known_leaks_of_the_real_loan_file_are_found(data):
    table = read_table(data / "raw" / "SBAnational_sample.csv", ["NAICS"])
    reasons = problem(table, target="MIS_Status").choice.left_out
    leaks = {name for name, reason in reasons.items() if "leak" in reason}
    assert leaks == {"Term", "ChgOffDate", "ChgOffPrinGr"}


def test_decimals_and_dates_are_quantities_in_any_frame():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"code": np.arange(400) % 9, "y": rng.integers(2, size=400)})
    table = table.with_columns(
        amount=pl.Series(rng.gamma(2, 900, 400)).cast(pl.Decimal(10, 2)),
        day=pl.Series(rng.integers(9000, size=400)).cast(pl.Date),
    )
    for frame in (table, pd.DataFrame(table.to_dict(as_series=False))):
        problem = Problem.of(frame, "y", "code").with_predictors()
        assert problem.predictors == ["amount", "day"]
        assert one_hot(problem.X[problem.predictors]).shape == (400, 2)
    assert Problem.of(table, "y", "code").with_predictors("day").predictors == ["day"]
    numbered = table.to_pandas().set_axis(range(4), axis=1)
    assert Problem.of(numbered, 1, 0).with_predictors(exclude=2).predictors == ["3"]


def test_a_learned_pyramid_keeps_the_hierarchys_spelling_rules():
    table = pd.DataFrame({"code": ["011", "11", "012", "120", "121"] * 8, "x": np.cos(range(40))})
    pyramid, _, _ = learn_pyramid(table, "code", Hierarchy.from_prefixes([2], width=3), sizes=[2])
    assert pyramid.vectors_.index.tolist() == ["011", "012", "120", "121"]


def test_sectors_have_their_official_titles():
    assert problem(LOANS).title(["31-33", "311"]) == ["Manufacturing", ""]


def test_valid_codes_of_uneven_form_get_no_note():
    table = pd.DataFrame({"code": ["3/83", "38/3", "428", "414", "250.8"] * 8, "y": [0, 1] * 20})
    found = Problem.of(table, "y", "code", Hierarchy.from_prefixes([3]))
    assert not [note for note in found.notes() if "code(s)" in note]
