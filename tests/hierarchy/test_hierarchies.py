import copy

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiergraph import Hierarchy
from hiergraph.hierarchy import Tree
from hiergraph.hierarchy.edges import MAX_DEPTH


def paths(hierarchy, codes):
    return [row.dropna().tolist() for _, row in hierarchy.paths(codes).iterrows()]


def table(*pairs, **settings):
    return Hierarchy.from_table(pd.DataFrame(pairs, columns=["child", "parent"]), **settings)


@pytest.mark.parametrize(
    ("sector", "codes"),
    [("31-33", [311111, 325110, 332710]), ("44-45", [441110, 454110]), ("48-49", [481111, 493110])],
)
def test_joined_sectors_are_one_sector_and_a_code(sector, codes):
    found = paths(Hierarchy.naics(), [*codes, sector, sector.replace("-", "–"), sector[:2]])
    assert [path[0] for path in found] == [sector] * len(found)
    assert found[-3:] == [[sector]] * 3


def test_every_vintage_of_naics_sits_under_its_official_ancestors(data):
    official = pd.read_csv(data / "naics" / "naics_codes.csv", dtype=str)
    for _, vintage in official.groupby(official.columns[0]):
        labels = Hierarchy.naics().paths(vintage["code"]).stack().dropna()
        assert set(labels) == set(vintage["code"])


def test_a_prefix_equal_to_the_code_is_its_leaf():
    found = paths(Hierarchy.from_prefixes([2, 4, 6]), ["541511", "5415", "541", "5", "5415119"])
    assert found == [
        ["54", "5415", "541511"],
        ["54", "5415"],
        ["54", "541"],
        ["5"],
        ["54", "5415", "541511", "5415119"],
    ]


@pytest.mark.parametrize("delimiter", ["/", ".", "|", "::", "\\"])
def test_delimiters_are_literal_and_depths_uneven(delimiter):
    expected = [["toys", "lego"], ["toys", "lego", "city"], ["books", "city"]]
    codes = [delimiter.join(path) for path in expected]
    hierarchy = Hierarchy.from_delimiter(delimiter)
    assert paths(hierarchy, codes) == expected
    assert paths(hierarchy, [f"{delimiter}toys {delimiter} lego{delimiter}"]) == expected[:1]
    graph = hierarchy.to_networkx(codes)
    assert [label for _, label in graph.nodes(data="label")].count("city") == 2


def test_a_blank_ancestor_keeps_the_code_on_its_level():
    rows = pl.DataFrame({"dept": ["a", "a", None], "class": [1, None, 2], "sku": ["x", "y", "z"]})
    found = paths(Hierarchy.from_columns(["dept", "class"]), rows)
    assert found == [["a", "1", "x"], ["a", "(blank)", "y"], ["", "2", "z"]]


def test_one_label_under_two_parents_is_two_nodes():
    rows = pd.DataFrame({"dept": ["a", "b", "a"], "sku": ["x", "x", "x"]})
    assert paths(Hierarchy.from_columns(["dept"]), rows) == [["a", "x"], ["b", "x"], ["a", "x"]]


def test_a_table_may_repeat_rows_and_leave_codes_out():
    hierarchy = table(("a", "P"), ("a", "P"), ("P", "T"), ("T", None), ("b", "T"), ("U", "U"))
    found = paths(hierarchy, ["a", "b", "P", "U", "new"])
    assert found == [["T", "P", "a"], ["T", "b"], ["T", "P"], ["U"], ["new"]]


def test_a_table_restores_the_zeros_of_its_leaves_only():
    hierarchy = table((10121, "01"), ("01", "7"), width=6)
    assert paths(hierarchy, [10121, "01"]) == [["7", "01", "010121"], ["7", "01"]]


def test_a_table_that_is_no_tree_names_the_culprit():
    with pytest.raises(ValueError, match="'a' has several parents: 'P' and 'Q'"):
        table(("a", "P"), ("a", "Q"))
    with pytest.raises(ValueError, match=r"cycle: '[ab]', '[ab]' are"):
        table(("c", "a"), ("a", "b"), ("b", "a"))
    with pytest.raises(ValueError, match="no column 'child'"):
        Hierarchy.from_table(pd.DataFrame({"Child": ["a"], "parent": ["b"]}))


def test_networkx_goes_in_and_out():
    hierarchy = Hierarchy.from_networkx(nx.DiGraph([("T", "P"), ("P", 1), ("P", 2), ("S", 3)]))
    assert paths(hierarchy, [1, 3]) == [["T", "P", "1"], ["S", "3"]]
    graph = Hierarchy.naics().to_networkx([311111, 5415])
    assert nx.is_arborescence(graph)
    codes = [311111, 5415]
    assert paths(Hierarchy.from_networkx(graph), codes) == paths(Hierarchy.naics(), codes)
    with pytest.raises(ValueError, match="undirected"):
        Hierarchy.from_networkx(nx.path_graph(3))


def test_too_many_levels_are_refused():
    with pytest.raises(ValueError, match=f"more than {MAX_DEPTH} levels"):
        Hierarchy.from_delimiter("/").paths(["a/" * 1_000_000])
    with pytest.raises(ValueError, match=f"more than {MAX_DEPTH} levels"):
        table(*((i, i + 1) for i in range(10_000)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Hierarchy.from_prefixes([]),
        lambda: Hierarchy.from_prefixes([0, 2]),
        lambda: Hierarchy.from_prefixes([2], width=0),
        lambda: Hierarchy.from_delimiter(""),
    ],
)
def test_senseless_arguments_are_refused(make):
    with pytest.raises(ValueError, match=r"such as|as in"):
        make()


@pytest.mark.parametrize(
    "hierarchy",
    [
        Hierarchy(width=3),
        Hierarchy.naics(),
        Hierarchy.icd9(),
        Hierarchy.icd10(),
        Hierarchy.hs(),
        Hierarchy.from_prefixes([1, 3], ignore="."),
        Hierarchy.from_delimiter("/"),
        Hierarchy.from_columns(["a", "b"]),
    ],
)
def test_a_hierarchy_is_a_value_that_prints_as_its_code(hierarchy):
    assert eval(repr(hierarchy)) == copy.deepcopy(hierarchy) == hierarchy
    assert Hierarchy.from_state(hierarchy.to_state()) == hierarchy


label_paths = st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=4), min_size=1)


@given(label_paths, label_paths)
def test_a_look_up_takes_the_longest_known_path(known, asked):
    def read(found):
        return Hierarchy.from_delimiter("/")._read_any(["/".join(p) for p in found], None)

    tree, _ = Tree.build(read(known).paths)
    codes = read(asked)
    prefixes = {tuple(path[:n]) for path in known for n in range(len(path) + 1)}
    expected = [max(n for n in range(len(p) + 1) if tuple(p[:n]) in prefixes) for p in asked]
    assert len(tree) == len(prefixes)
    assert tree.depth[tree.locate(codes.paths)[0][codes.index]].tolist() == expected
    assert tree.roll_up(np.ones(len(tree)))[0] == len(tree)
