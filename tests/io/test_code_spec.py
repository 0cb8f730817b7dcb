import pytest

from hiergraph import Hierarchy
from hiergraph.io.code_spec import CodeSpec

COLUMNS = ["Code", "dept", "class", "a:b"]


@pytest.mark.parametrize(
    ("text", "hierarchy"),
    [
        ("code", None),
        ("code:flat", None),
        ("code:NAICS", Hierarchy.naics()),
        ("code:icd9", Hierarchy.icd9()),
        ("code:ICD10", Hierarchy.icd10()),
        ("code:hs", Hierarchy.hs()),
        ("code:prefixes=2,4", Hierarchy.from_prefixes([2, 4])),
        ("code:prefixes=3:ignore=.:width=6", Hierarchy.from_prefixes([3], width=6, ignore=".")),
        ("code:delimiter=/", Hierarchy.from_delimiter("/")),
        ("code:delimiter=::", Hierarchy.from_delimiter("::")),
        ("code:columns=DEPT, class", Hierarchy.from_columns(["dept", "class"])),
    ],
)
def test_a_spec_names_its_hierarchy(text, hierarchy):
    spec = CodeSpec.parse(text, COLUMNS)
    assert (spec.column, spec.hierarchy) == ("Code", hierarchy)


def test_concordances_follow_any_hierarchy(tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    first.write_text("Changes in 2017\n\nHS12,HS17,Title\n010110,010121*,Horses\n")
    second.write_text("old,new\n010121,010122\n")
    chain = f"recoded={first}:old=hs12:new=hs17:recoded={second}"
    for before, after in [("", ""), (":hs", ""), (":prefixes=2:width=6", ":split=;")]:
        spec = CodeSpec.parse(f"code{before}:{chain}{after}", COLUMNS, several=True)
        assert spec.hierarchy.base == (
            CodeSpec.parse(f"code{before}", COLUMNS).hierarchy or Hierarchy()
        )
        assert spec.hierarchy.paths(["010122"]).iloc[0, -3:].tolist() == [
            "010110",
            "010121",
            "010122",
        ]
    with pytest.raises(ValueError, match="Put the hierarchy before it"):
        CodeSpec.parse(f"code:recoded={second}:hs", COLUMNS)


def test_a_column_name_may_hold_a_colon():
    assert CodeSpec.parse("a:b", COLUMNS).column == CodeSpec.parse("a:b:naics", COLUMNS).column


def test_a_parent_table_is_read_as_text(tmp_path):
    (tmp_path / "tree.csv").write_text("Item;Under\n007;01\n")
    spec = CodeSpec.parse(f"code:table={tmp_path / 'tree.csv'}:child=item:parent=under", COLUMNS)
    assert spec.hierarchy.paths(["007"]).values.tolist() == [["01", "007"]]


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("code:nacis", "After the colon put naics"),
        ("code:prefix=2", "Choose from"),
        ("code:prefixes=two", "whole numbers"),
        ("code:prefixes=2:wide=6", "takes width and ignore"),
        ("code:columns=dpt", "nearest names"),
    ],
)
def test_a_wrong_spec_gets_the_remedy(text, remedy):
    with pytest.raises(ValueError, match=remedy):
        CodeSpec.parse(text, COLUMNS)
