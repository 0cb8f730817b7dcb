"""The three rules, against hand calculations, dense algebra and a peer."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.preprocessing import TargetEncoder

from hiergraph import BlendEncoder, Hierarchy
from hiergraph.blend import bayes
from hiergraph.datasets import simulate_loans

NAICS = {"c": Hierarchy.naics()}


def codes(*values):
    return pd.DataFrame({"c": values})


def test_sigmoid_blends_at_every_level_of_a_chain():
    encoder = BlendEncoder(NAICS, blend="sigmoid").fit(codes(541511, 541512, 722511), [1, 0, 0])
    two, one = expit((2 - 25) / 20), expit((1 - 25) / 20)
    parent = 0.5 + (1 - two) ** 4 * (1 / 3 - 0.5)
    found = encoder.transform(codes(541511, 541519, 722511, 999999))["c"]
    np.testing.assert_allclose(found, [one + (1 - one) * parent, parent, (1 - one) ** 5 / 3, 1 / 3])


def test_flat_m_estimate_is_scikit_learns():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"c": rng.integers(30, size=300)}), rng.normal(size=300)
    ours = BlendEncoder("c", blend="m-estimate", m=7).fit(X, y).transform(X)
    np.testing.assert_allclose(ours, TargetEncoder(smooth=7).fit(X, y).transform(X))


@pytest.mark.parametrize("start", ["subsector", 2, {"c": 2}])
@pytest.mark.parametrize("blend", ["sigmoid", "m-estimate", "bayes"])
def test_a_start_level_skips_the_levels_below_it(blend, start):
    loans = simulate_loans(3000, 200)
    X, new = loans.X[["NAICS"]].set_axis(["c"], axis=1), codes("541999", "111119", "230000")
    started = BlendEncoder(NAICS, blend=blend, start=start).fit(X, loans.y)
    short = BlendEncoder({"c": Hierarchy.from_prefixes([2, 3])}, blend=blend).fit(X, loans.y)
    for rows in (X, new):
        np.testing.assert_allclose(started.transform(rows), short.transform(rows), atol=1e-3)


def test_table_shows_how_each_value_came_about():
    X = codes("a/x", "a/x", "a/y", "b")
    encoder = BlendEncoder({"c": Hierarchy.from_delimiter("/")}, blend="m-estimate", m=1)
    table = encoder.fit(X, [1, 3, 8, 0]).table()
    assert table["path"].tolist() == ["", "a", "a > x", "a > y", "b"]
    expected = [[4, 3, 1, 3], [3, 4, 3 / 4, 3.75], [2, 2, 2 / 3, 7.75 / 3], [1, 8, 0.5, 5.875]]
    np.testing.assert_allclose(table[["count", "mean", "lambda", "value"]][:4], expected)
    graph = encoder.to_networkx()
    assert nx.is_arborescence(graph) and graph.nodes["y"]["value"] == 5.875


def dense_design(encoder, X):
    """For the rows and for the nodes: a flag per node that is on its path."""
    table = encoder.table()[1:]
    nodes = [tuple(path.split(" > ")) for path in table["path"]]
    rows = [tuple(code.split("/")) for code in X["c"]]
    Z, A = (
        np.array([[p[: len(n)] == n for n in nodes] for p in paths], float)
        for paths in (rows, nodes)
    )
    return Z, A, table


def uneven_sample(seed, size=80):
    rng = np.random.default_rng(seed)
    paths = [rng.integers(3, size=rng.integers(1, 4)) for _ in range(size)]
    y = np.array([np.sin(path + 3 * np.arange(len(path))).sum() for path in paths])
    X = codes(*("/".join(map(str, path)) for path in paths))
    return X, y + rng.normal(size=size), rng.integers(1, 4, size=size)


@given(st.integers(0, 10_000))
def test_bayes_posterior_equals_a_dense_solve(seed):
    X, y, weight = uneven_sample(seed)
    encoder = BlendEncoder({"c": Hierarchy.from_delimiter("/")}, extras="se").fit(X, y, weight)
    Z, A, table = dense_design(encoder, X)
    *levels, noise = encoder.variances_["variance"]
    # In units of each effect's standard deviation, so that a variance may be zero.
    sd = np.sqrt(np.array(levels)[table["level"] - 1])
    Z, A = (np.column_stack([np.ones(len(M)), M * sd]) for M in (Z, A))
    covariance = np.linalg.inv(Z.T * weight @ Z / noise + np.diag([0, *np.ones(len(sd))]))
    found = encoder.transform(codes(*table["path"].str.replace(" > ", "/")))
    np.testing.assert_allclose(found["c"], A @ covariance @ (Z.T @ (weight * y)) / noise, atol=1e-9)
    np.testing.assert_allclose(found["c_se"] ** 2, np.diag(A @ covariance @ A.T), atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_variances_maximise_the_dense_restricted_likelihood(seed):
    X, y, _ = uneven_sample(seed)
    encoder = BlendEncoder({"c": Hierarchy.from_delimiter("/")}).fit(X, y)
    Z, _, table = dense_design(encoder, X)

    def deviance(sd):
        V = Z * sd[table["level"] - 1] ** 2 @ Z.T + sd[-1] ** 2 * np.eye(len(y))
        inverse = np.linalg.inv(V)
        residual = y - (inverse @ y).sum() / inverse.sum()
        return np.linalg.slogdet(V)[1] + np.log(inverse.sum()) + residual @ inverse @ residual

    best = minimize(deviance, np.full(4, 0.7))
    assert deviance(np.sqrt(encoder.variances_["variance"].to_numpy())) < best.fun + 0.02


def test_gram_equals_the_dense_projection():
    X, y, weight = uneven_sample(0)
    encoding = BlendEncoder({"c": Hierarchy.from_delimiter("/")}).fit(X, y, weight).encodings_["c"]
    tree, own = encoding.tree, encoding.sums.count[0]
    rng = np.random.default_rng(1)
    ratio, x = rng.random(len(tree)), rng.normal(size=(3, len(tree)))
    Z = np.zeros((len(tree), len(tree) + 1))
    Z[np.arange(len(tree)), tree.lineage(np.arange(len(tree)))] = 1
    Z, seen = Z[own > 0, :-1], x[:, own > 0]
    inverse = np.linalg.inv(Z * ratio @ Z.T + np.diag(1 / own[own > 0]))
    P = inverse - np.outer(inverse.sum(0), inverse.sum(0)) / inverse.sum()
    found = bayes.gram(tree, own, bayes.upward(tree, own, own, ratio), ratio, x)
    np.testing.assert_allclose(found, seen @ P @ seen.T)


def test_planted_levels_are_recovered_and_an_empty_one_gets_no_variance():
    loans = simulate_loans(60_000, 1500, level_sd=(0, 0.4, 0, 0.4, 0), group_sd=0)
    encoder = BlendEncoder({"NAICS": Hierarchy.naics()}, output="effect").fit(loans.X, loans.y)
    variance = encoder.variances_.set_index("level")["variance"]
    empty = variance[["sector", "industry group", "national industry"]]
    assert variance[["subsector", "industry"]].min() > 4 * empty.max()
    found = encoder.transform(loans.X)["NAICS"]
    truth = loans.codes["effect"][loans.X["NAICS"]]
    assert np.corrcoef(found, truth)[0, 1] > 0.88


def test_a_large_mean_costs_no_precision():
    X, y, _ = uneven_sample(0)
    small, large = (
        BlendEncoder({"c": Hierarchy.from_delimiter("/")}).fit(X, y + shift).transform(X) - shift
        for shift in (0, 1e9)
    )
    np.testing.assert_allclose(small, large, atol=1e-4)


def test_a_few_ties_are_no_proof_of_certainty():
    X, y = codes(*range(40), 0, 1), [0] * 30 + [1] * 10 + [0, 0]
    assert BlendEncoder("c").fit(X, y).transform(X)["c"].max() < 0.6


@pytest.mark.parametrize("task", ["regression", "binary", "count"])
def test_ninety_percent_intervals_cover_seen_and_unseen_codes(task):
    loans, rng = simulate_loans(60_000, 3000, group_sd=0), np.random.default_rng(1)
    effect, code = loans.codes["effect"], loans.X["NAICS"]
    truth = {"regression": effect, "binary": expit(effect - 1), "count": np.exp(effect)}[task]
    draw = {"regression": rng.normal, "binary": lambda p: rng.binomial(1, p), "count": rng.poisson}
    y, held_out = draw[task](truth[code].to_numpy()), rng.random(len(truth)) < 0.3
    train = ~code.isin(truth.index[held_out]).to_numpy()
    encoder = BlendEncoder({"NAICS": Hierarchy.naics()}, task=task, extras="se")
    found = encoder.fit(code[train].to_frame(), y[train]).transform(truth.index.to_frame())
    covered = (found["NAICS"] - truth).abs() < 1.645 * found["NAICS_se"]
    assert 0.85 < covered[held_out].mean() < 0.96 and 0.85 < covered[~held_out].mean() < 0.95


def test_support_for_the_variances_is_a_dense_likelihood_ratio():
    rng = np.random.default_rng(0)
    code = rng.integers(20, size=400)
    y = rng.normal(0, 0.4, 20)[code] + rng.normal(size=400)
    encoding = BlendEncoder("c").fit(codes(*code), y).encodings_["c"]

    def deviance(ratio):
        covariance = np.eye(400) + ratio * (code == code[:, None])
        precision = np.linalg.inv(covariance)
        residual = y @ precision @ y - (precision @ y).sum() ** 2 / precision.sum()
        return 399 * np.log(residual) + np.linalg.slogdet(covariance)[1] + np.log(precision.sum())

    found = encoding.blender.settings.rule.support(encoding.sums, encoding.blender.variances)
    assert found == pytest.approx(
        deviance(0) - deviance(encoding.blender.variances.ratios.item()), rel=0.01
    )
