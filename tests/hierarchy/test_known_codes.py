"""A code that training knew is found however it is written, and valid codes raise no alarm."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hiergraph import BlendClassifier, BlendEncoder, CodeSet, GraphEmbedder, Hierarchy

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DIVISION = Hierarchy.from_columns(["division"])
TARIFF = Hierarchy.from_prefixes([2, 4], width=6)
LISTED = Hierarchy.from_table(pd.DataFrame({"child": ["M45", "M46", "I10"], "parent": list("MMI")}))


def fitted(hierarchy, codes, **columns):
    encoder = BlendEncoder({"code": hierarchy}, blend="m-estimate", m=1e-9, task="regression")
    return encoder.fit(pd.DataFrame({"code": codes, **columns}), range(len(codes)))


def scored(encoder, codes, **columns):
    return encoder.transform(pd.DataFrame({"code": codes, **columns}))["code"].round(6).tolist()


def test_a_code_keeps_its_effect_when_its_ancestor_is_blank(values):
    rows = {"division": ["A", None, "B", None], "code": list("pqrs")}
    asked = {"division": [None, None, "", "B"], "code": list("pqrs")}
    rates = [0.9, 0.1, 0.7, 0.3]
    assert values(DIVISION, rows, rates, asked) == pytest.approx(rates, abs=0.07)


def test_rows_with_and_without_the_ancestor_are_one_code():
    encoder = fitted(DIVISION, list("pppq"), division=["A", None, " ", "B"])
    assert scored(encoder, list("pp"), division=["A", None]) == [1, 1]
    assert encoder.table()["path"].tolist() == ["", "A", "A > p", "B", "B > q"]


def test_a_new_code_finds_its_class_without_the_department():
    encoder = fitted(Hierarchy.from_columns(["dept", "kind"]), list("pq"), dept="a", kind=[1, 2])
    assert scored(encoder, ["new", None], dept=None, kind=2) == [1, 1]


def test_a_blank_that_leaves_two_codes_open_is_pointed_out():
    with pytest.warns(UserWarning, match="several parents, such as 'p'.*'division'"):
        scored(fitted(DIVISION, list("pp"), division=list("AB")), ["p"], division=None)


def test_a_heading_is_not_a_code_that_lost_its_zeros(values):
    codes = ["847130", "847141", "851712", "010121", "010129"]
    found = values(TARIFF, codes, [0.9, 0.9, 0.1, 0.3, 0.3], ["8471", "0101", "10121"])
    assert found == pytest.approx([0.9, 0.3, 0.3], abs=0.07)


def test_short_digits_take_the_reading_that_training_had():
    encoder = fitted(TARIFF, ["008471", "847130", "8517", "001234"])
    assert scored(encoder, ["8471", "851712", "1234"]) == [1, 2, 3]
    assert scored(encoder, [8471, 8517]) == [0, 2]
    postal = fitted(Hierarchy.from_prefixes([3], width=5), ["601", "2139", "60101"])
    assert scored(postal, ["601", "00601", "02139"]) == [0, 0, 1]


def test_a_filler_or_an_extension_leads_to_the_listed_code(values):
    found = values(LISTED, ["M45", "M46", "I10X"], [0.9, 0.1, 0.7], ["M45X", "M45.0", "I10"])
    assert found == pytest.approx([0.9, 0.9, 0.7], abs=0.07)


def test_a_longer_id_extends_no_other():
    staff = Hierarchy.from_table(pd.DataFrame({"child": [123, 456], "parent": 7}))
    assert staff.paths(["1234", "123-B"]).fillna("").values.tolist() == [
        ["1234", "", ""],
        ["7", "123", "123-B"],
    ]


@pytest.mark.parametrize(
    "hierarchy",
    [*map(Hierarchy.from_prefixes, [[3], [1, 3], [3, 5]]), Hierarchy.from_delimiter(".")],
)
def test_codes_of_uneven_length_raise_no_warning(hierarchy):
    scored(fitted(hierarchy, ["428", "414", "786", "250.83"] * 20), ["250.8", "428"])


def test_codes_that_only_look_alike_raise_no_warning():
    scored(fitted(None, ["3/83", "1/1"]), ["38/3"])
    scored(fitted(None, ["380", "4280"]), ["0380"])
    scored(fitted(DIVISION, ["3/83"], division="a"), ["38/3"], division="a")
    with pytest.warns(UserWarning, match="'3-83' for '3/83'"):
        scored(fitted(None, ["3/83", "1/1"]), ["3-83"])


@pytest.mark.parametrize("wrap", [np.array, pd.Series, pd.Categorical, pl.Series, list])
def test_a_target_of_bytes_is_classes(wrap):
    X, y = pd.DataFrame({"code": [b"a", "é".encode()] * 20}), wrap([b"Y", b"N"] * 20)
    encoder = BlendEncoder("code", blend="m-estimate", m=1e-9).fit(X, y)
    assert scored(encoder, ["a", "é"]) == [1, 0]


def test_a_classifier_takes_bytes():
    X = pd.DataFrame({"code": [b"a", b"b"] * 20, "y": [b"Y", b"N"] * 20})
    assert BlendClassifier("code").fit(X, "y").predict(X[:2]).tolist() == ["Y", "N"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"town": [b"Orl\xe9ans", b"Paris"], "y": [0, 1]}),
        pd.DataFrame({"town": [b"Orl\xe9ans", 75], "y": [0, 1]}),
        pl.LazyFrame({"town": [b"Orl\xe9ans", b"Paris"], "y": [0, 1]}),
    ],
)
def test_bytes_of_another_encoding_are_named(frame):
    with pytest.raises(ValueError, match=r"'town' holds bytes.*Decode"):
        BlendEncoder("town").fit(frame, "y")


@pytest.mark.parametrize("blank", [np.nan, None])
@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.LazyFrame])
def test_a_predictor_that_was_blank_in_training_is_ignored(blank, wrap):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.choice(list("abcdef"), 120), "x": rng.normal(size=120)})
    encoder = BlendEncoder("code", embedder=GraphEmbedder(epochs=2), predictors=["x", "note"])
    encoder.fit(X.assign(note=blank), X["x"] + (X["code"] > "c"))
    new = {"code": ["new"] * 2, "x": [1.0, 2.0]}
    found = [
        scored(encoder.observe(wrap(new | {"note": note})), ["new"], x=0, note=blank)
        for note in (["late", "ok"], [np.nan] * 2)
    ]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("hierarchy", "codes", "cell"),
    [
        (Hierarchy.naics(), ["541511", "722511"], "541511;722511"),
        (Hierarchy.naics(), ["541511", "722511"], "541519, 111110"),
        (Hierarchy.naics(), ["541511", "722511"], "541511 722511"),
        (Hierarchy.icd10(), ["E11.9", "I10"], "E11.9|I10"),
        (Hierarchy.hs(), ["8471 30", "8517 12"], "8471.30/8517.12"),
        (TARIFF, ["847130", "851712"], "847130;851712"),
        (LISTED, ["M45", "I10"], "M45;I10"),
        (Hierarchy.from_delimiter("/"), ["a/b", "c/d"], "a/b;c/d"),
        (None, ["rock", "pop"], "rock, pop"),
    ],
)
def test_several_codes_in_a_cell_are_refused(hierarchy, codes, cell):
    with pytest.raises(ValueError, match=r"several codes.*lists.*CodeSet.*split=;"):
        scored(fitted(hierarchy, codes), [cell])


def test_the_remedy_for_several_codes_works():
    X, y = pd.DataFrame({"code": ["541511;722511", "541511"] * 20}), [1, 0] * 20
    with pytest.raises(ValueError, match="several codes"):
        BlendClassifier({"code": Hierarchy.naics()}).fit(X, y)
    assert (
        BlendClassifier({"code": CodeSet(Hierarchy.naics(), delimiter=";")}).fit(X, y).score(X, y)
        == 1
    )


def test_a_separator_may_be_part_of_a_code():
    assert scored(fitted(None, ["rock,pop", "rock", "pop"]), ["rock,pop", "pop,rock"]) == [0, 1]
    assert scored(fitted(Hierarchy.from_prefixes([1]), ["Smith, John", "3|83"]), ["3|84"]) == [1]


def test_a_column_that_was_blank_is_ignored_by_updates_and_models():
    X = pd.DataFrame({"code": list("ab") * 20, "note": np.nan, "y": [0, 1] * 20})
    later = X.assign(note="late")
    BlendEncoder("code").fit(X, "y").partial_fit(later, "y")
    model = BlendClassifier("code", predictors=["note"]).fit(X, "y")
    assert (model.predict_proba(later) == model.predict_proba(X)).all()


def test_bytes_on_an_engine_and_in_a_score():
    X = pd.DataFrame({"code": [b"a", b"b"] * 20, "y": [b"Y", b"N"] * 20})
    assert BlendClassifier("code").fit(X, "y").score(X, X["y"]) == 1
    encoder = BlendEncoder("code").fit(pl.from_pandas(X).lazy(), "y")
    assert scored(encoder, ["a", "b"]) == pytest.approx([1, 0], abs=0.01)
    with pytest.raises(ValueError, match="'code' holds bytes"):
        encoder.transform(pl.LazyFrame({"code": [b"Orl\xe9ans"]}))
