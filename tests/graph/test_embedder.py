import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy
from hiergraph.datasets import simulate_loans
from hiergraph.graph import infomax

loans = simulate_loans(20_000, 400)
features, codes = loans.X.drop(columns="NAICS"), loans.X["NAICS"]
new = codes.isin(loans.codes.index[::3]).to_numpy()
NAICS = {"NAICS": Hierarchy.naics()}


@pytest.fixture(scope="module")
def embedder():
    return GraphEmbedder().fit(features[~new], codes[~new])


def test_planted_groups_are_recovered_on_codes_never_seen(embedder):
    vectors = embedder.embed(features[new], codes[new])
    large = vectors[codes.value_counts()[vectors.index] >= 15]
    nearest = NearestNeighbors(n_neighbors=1).fit(large).kneighbors(return_distance=False)[:, 0]
    group = loans.codes["group"][large.index].to_numpy()
    assert vectors.shape[1] == 8
    # By chance a quarter of the codes would have their nearest neighbour in their own group.
    assert (group == group[nearest]).mean() > 0.9


def test_the_discriminator_tells_unseen_codes_from_shuffled_rows(embedder):
    real = embedder.discriminate(features[new], codes[new])
    shuffled = embedder.discriminate(
        features[new], codes[new].sample(frac=1, random_state=0).values
    )
    assert roc_auc_score([1] * len(real) + [0] * len(shuffled), [*real, *shuffled]) > 0.7
    assert embedder.loss_curve_[-1] < 0.9 * 2 * np.log(2)


def test_the_fast_path_equals_message_passing(embedder):
    graph = embedder.graph(features, codes)
    graph.validate()
    weights = embedder.to_state()["weights"]
    encoder = infomax.CodeEncoder(*weights["weight"].shape[::-1]).double()
    encoder.linear.load_state_dict({k: torch.tensor(weights[k]) for k in ("weight", "bias")})
    expected = embedder.embed(features, codes).loc[graph["code"].label]
    np.testing.assert_allclose(encoder.pass_messages(graph).detach(), expected, atol=1e-10)


def test_a_confidently_wrong_score_still_has_a_gradient():
    model = infomax.Infomax(1, torch.nn.Identity(), None, None)
    torch.nn.init.ones_(model.weight)
    corrupted = torch.tensor([[100.0]], requires_grad=True)
    loss = model.loss(torch.zeros(1, 1), corrupted, torch.ones(1))
    loss.backward()
    assert (loss.item(), corrupted.grad.item()) == pytest.approx((100 + np.log(2), 1))


def test_row_order_and_frame_kind_do_not_matter_and_global_state_is_kept(embedder):
    state = torch.get_rng_state()
    rows = pl.from_pandas(loans.X[~new].sample(frac=1, random_state=0))
    with torch.no_grad():
        other = GraphEmbedder().fit(rows, "NAICS")
    pd.testing.assert_frame_equal(other.embed(features, codes), embedder.embed(features, codes))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.slow
def test_another_process_learns_the_same_vectors(embedder, tmp_path):
    loans.X[~new].sample(frac=1, random_state=1).to_parquet(tmp_path / "rows.parquet")
    program = (
        "import pandas as pd, hiergraph; X = pd.read_parquet('rows.parquet');"
        "hiergraph.GraphEmbedder().fit(X, 'NAICS').embed(X, 'NAICS').to_parquet('out.parquet')"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
    expected = embedder.embed(features[~new], codes[~new])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_learns_the_same_vectors(embedder):
    found = GraphEmbedder(device="cuda").fit(features[~new], codes[~new]).embed(features, codes)
    pd.testing.assert_frame_equal(found, embedder.embed(features, codes), atol=1e-6)


def test_any_table_gives_each_code_its_own_finite_vector():
    table = pd.DataFrame(
        {
            "amount": [1.0, np.nan, np.inf, 4.0, 5.0, 6.0],
            "kind": pd.Categorical(["x", None, "y", "x", "y", "y"]),
            "mixed": ["a", 1, None, "a", 2.5, "a"],
            "flag": pd.array([True, False, None, True, True, False]),
            "day": pd.date_range("2024-01-01", periods=6, tz="UTC"),
            "empty": np.nan,
            "same": 1,
        }
    )
    code = pd.Categorical(list("bbaacc"), list("abcz"))
    embedder = GraphEmbedder(epochs=5).fit(table, code)
    vectors = embedder.embed(table, code)
    assert vectors.index.tolist() == list("abc") and np.isfinite(vectors).all(axis=None)
    pd.testing.assert_frame_equal(embedder.embed(table[:2], ["b", "b"]), vectors.loc[["b"]])
    assert np.isfinite(embedder.embed(table.assign(kind="other", empty=1.0), code)).all(axis=None)


def test_too_small_a_graph_says_so():
    with pytest.raises(ValueError, match="too small: it needs two codes"):
        GraphEmbedder().fit(features[:5], ["a"] * 5)
    with pytest.raises(ValueError, match="other columns, and there are none"):
        BlendEncoder(NAICS, embedder=GraphEmbedder()).fit(loans.X[["NAICS"]], loans.y)


@pytest.mark.parametrize("hierarchy", [Hierarchy.naics(), None])
def test_observing_new_codes_improves_them_and_nothing_else(hierarchy):
    X, y = loans.X, loans.y
    tree, graph = (
        BlendEncoder({"NAICS": hierarchy}, embedder=embedder, output="effect").fit(X[~new], y[~new])
        for embedder in (None, GraphEmbedder())
    )
    before = graph.transform(X)["NAICS"]
    assert before[new].equals(tree.transform(X)["NAICS"][new])
    after = graph.observe(X).transform(X)["NAICS"]
    truth = loans.codes["effect"][codes].to_numpy()
    errors = pd.DataFrame({"after": after - truth, "before": before - truth})[new]
    error = errors.groupby(codes).first().var()
    assert error["after"] < 0.95 * error["before"]
    assert after[~new].equals(before[~new])


def test_observing_again_replaces_and_leaves_other_new_codes():
    X, y = loans.X, loans.y
    a, b = (X[:50].assign(NAICS="541519"), X[50:100].assign(NAICS="541519"))
    other, unobserved = X[100:150].assign(NAICS="5415199"), X[:1].assign(NAICS="541518")
    once, twice = (BlendEncoder(NAICS, embedder=GraphEmbedder()).fit(X, y) for _ in "ab")
    start = twice.transform(unobserved)
    kept = twice.observe(a).observe(other).transform(other)
    assert twice.observe(b).transform(a).equals(once.observe(b).transform(a))
    assert twice.transform(other).equals(kept)
    pd.testing.assert_frame_equal(twice.transform(unobserved), start)


def test_a_useless_embedding_costs_nothing():
    useless = simulate_loans(20_000, 400, group_sd=0)
    tree, graph = (
        BlendEncoder(NAICS, embedder=embedder)
        .fit(useless.X, useless.y)
        .transform(useless.X)["NAICS"]
        for embedder in (None, GraphEmbedder())
    )
    assert (graph - tree).std() < 0.05 * tree.std()


def test_a_features_type_may_change_after_training():
    table = pd.DataFrame({"kind": pd.Categorical([1, 1, 2, 3]), "size": [1.0, 2.0, 3.0, np.nan]})
    embedder, code = GraphEmbedder(epochs=2).fit(table, list("aabb")), list("aabb")
    changed = table.astype({"kind": float, "size": "string"})
    pd.testing.assert_frame_equal(embedder.embed(changed, code), embedder.embed(table, code))
    with pytest.raises(ValueError, match="'size' should hold numbers, and has 'n/a'"):
        embedder.embed(table.assign(size="n/a"), code)


def test_weights_count_as_repeated_rows_and_need_a_frame_in_memory():
    rows = loans.X[:300].assign(w=np.arange(300) % 4)
    repeated = rows.loc[rows.index.repeat(rows["w"])].drop(columns="w")
    weighted = GraphEmbedder(epochs=2).fit(rows, "NAICS", "w", predictors=list(features))
    plain = GraphEmbedder(epochs=2).fit(repeated, "NAICS", predictors=list(features))
    pd.testing.assert_frame_equal(
        weighted.embed(rows, "NAICS", "w"), plain.embed(repeated, "NAICS")
    )
    for method in (plain.embed, GraphEmbedder().fit):
        with pytest.raises(TypeError, match=r"sample_weight.*Collect the lazy frame"):
            method(pl.from_pandas(rows).lazy(), "NAICS", "w")
