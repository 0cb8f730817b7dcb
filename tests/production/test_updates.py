from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

NAICS = {"NAICS": Hierarchy.naics()}
loans = simulate_loans(900, 70)
X = loans.X[["NAICS"]].sort_values("NAICS", ignore_index=True)
X.loc[:100, "NAICS"] = X["NAICS"].str[:4]
rng = np.random.default_rng(0)
CHUNKS = np.split(np.arange(900), [80, 500])
binary = np.append(np.zeros(80, int), rng.binomial(1, np.linspace(0.1, 0.8, 820)))
TARGETS = {
    "binary": binary,
    "text": np.array(["no", "yes"])[binary],
    "two numbers": 5 + 2 * binary,
    "numbers found late": binary + (np.arange(900) > 700) * rng.normal(size=900),
    "classes found late": np.array(list("bca"))[binary * (1 + (np.arange(900) > 700))],
}


def assert_parts_add_up(encoder, y, chunks=CHUNKS, **arguments):
    def part(method, rows):
        return method(X.iloc[rows], y[rows], **{k: v[rows] for k, v in arguments.items()})

    whole, added = clone(encoder).fit(X, y, **arguments), clone(encoder)
    merged, *others = (part(clone(encoder).fit, rows) for rows in chunks)
    for rows in chunks:
        part(added.partial_fit, rows)
    for other in others:
        merged.merge(other)
    for result in (added, merged):
        assert result.task_ == whole.task_
        pd.testing.assert_frame_equal(result.transform(X), whole.transform(X), rtol=1e-7)


@pytest.mark.parametrize("blend", ["bayes", "sigmoid"])
@pytest.mark.parametrize("target", TARGETS)
def test_chunks_in_any_order_match_one_fit(target, blend):
    for chunks in permutations(CHUNKS):
        assert_parts_add_up(BlendEncoder(NAICS, blend=blend), TARGETS[target], chunks)


@given(st.integers(0, 1000), st.sampled_from(["binary", "regression", "count"]))
def test_weights_offsets_and_exposure_add_up(seed, task):
    rng = np.random.default_rng(seed)
    arguments = {"sample_weight": rng.integers(3, size=900), "offset": rng.normal(size=900)}
    if task == "count":
        arguments["exposure"] = rng.uniform(0.5, 2, 900)
    chunks = np.array_split(rng.permutation(900), 3)
    assert_parts_add_up(BlendEncoder(NAICS, task=task, extras="se"), binary, chunks, **arguments)


def test_what_cannot_be_added_names_the_remedy():
    netted = BlendEncoder(NAICS).fit(loans.X, loans.y)
    before = netted.transform(loans.X)
    with pytest.raises(ValueError, match=r"Use partial_fit.*net=False.*offset="):
        netted.merge(netted)
    with pytest.raises(ValueError, match="takes no offset"):
        netted.partial_fit(loans.X, loans.y, offset=np.zeros(900))
    assert netted.transform(loans.X).equals(before)
    plain = BlendEncoder(NAICS).fit(X, binary)
    with pytest.raises(ValueError, match="same code columns, hierarchies"):
        plain.merge(BlendEncoder("NAICS").fit(X, binary))
    with pytest.raises(ValueError, match="for all of the rows, or for none"):
        plain.partial_fit(X, binary, offset=np.zeros(900))
    with pytest.raises(ValueError, match="text in some rows"):
        plain.partial_fit(X, TARGETS["text"])
    with pytest.raises(ValueError, match="fit once, and add later rows"):
        BlendEncoder({"NAICS": KMeansPyramid()}, net=False).partial_fit(loans.X, loans.y)


def test_a_learned_graph_describes_the_codes_of_later_chunks():
    late = (loans.X["NAICS"] >= "7").to_numpy()
    codes = {"NAICS": KMeansPyramid([8, 2])}
    encoder = BlendEncoder(codes, embedder=GraphEmbedder(), net=False, extras="level")
    encoder.fit(loans.X[~late], loans.y[~late]).partial_fit(loans.X[late], loans.y[late])
    found = encoder.transform(loans.X)
    assert encoder.table()["count"][0] == 900 and (found["NAICS_level"] == 3).all()
    assert encoder.observe(loans.X[::-1][:300]).transform(loans.X).equals(found)


def test_one_row_gets_the_value_it_has_in_a_batch():
    codes = pd.DataFrame({"NAICS": np.arange(200_000) * 4 + 100_000})
    encoder = BlendEncoder(NAICS).fit(codes, rng.normal(size=len(codes)) + codes["NAICS"] % 7)
    batch = encoder.transform(codes + np.arange(len(codes))[:, None] % 2)
    for row in (0, 1, 199_999):
        assert encoder.transform(codes[row : row + 1] + row % 2).equals(batch[row : row + 1])
