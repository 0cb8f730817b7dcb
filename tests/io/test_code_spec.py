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
