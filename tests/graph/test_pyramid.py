import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

loans = simulate_loans(6000, 150)
X, y = loans.X, loans.y


@pytest.fixture(scope="module")
def pyramid():
    return KMeansPyramid([4, 30, 10]).fit(X, "NAICS")


def test_levels_are_nested_and_of_the_given_sizes(pyramid):
    clusters = pyramid.clusters()
    assert clusters.nunique().to_dict() == {30: 30, 10: 10, 4: 4}
    assert clusters.drop_duplicates().shape == (30, 3)
    assert clusters[[10, 4]].drop_duplicates().shape == (10, 2)
    for size, score in pyramid.silhouettes_.items():
        assert score == pytest.approx(silhouette_score(pyramid.vectors_, clusters[size]))


def test_its_table_is_a_hierarchy_that_blends_alike(pyramid):
    from_table = BlendEncoder({"NAICS": Hierarchy.from_table(pyramid.table())}).fit_transform(X, y)
    learned = BlendEncoder({"NAICS": KMeansPyramid([30, 10, 4])}).fit_transform(X, y)
    pd.testing.assert_frame_equal(learned, from_table)


def test_default_sizes_are_a_ladder_or_those_of_an_official_tree():
    quick = GraphEmbedder(epochs=2)
    assert KMeansPyramid(embedder=quick).fit(X, "NAICS").sizes_ == [37, 9, 2]
    official = [X["NAICS"].str[:n].nunique() for n in (5, 4, 3, 2)]
    assert KMeansPyramid(Hierarchy.naics(), quick).fit(X, "NAICS").sizes_ == official


def test_too_large_a_size_is_lowered_with_a_note():
    vectors = pd.DataFrame({"x": [0.0, 0.0, 1.0, 9.0]}, index=[1, 2, 3, 4])
    with pytest.warns(UserWarning, match="only 3 distinct .* 834, 353 are lowered"):
        pyramid = KMeansPyramid([834, 353, 2], embedder=vectors).fit()
    assert pyramid.clusters().to_dict("list") == {3: [0, 0, 1, 2], 2: [0, 0, 0, 1]}


def test_given_vectors_serve_an_encoder_and_its_unlabelled_codes():
    vectors = pd.DataFrame({"x": [0.0, 0.1, 9.0, 9.1]}, index=list("abcd"))
    encoder = BlendEncoder({"c": KMeansPyramid([2], vectors)}, blend="m-estimate", m=0)
    encoder.fit(pd.DataFrame({"c": list("aac")}), [1, 2, 6])
    assert encoder.transform(pd.DataFrame({"c": list("bdz")}))["c"].tolist() == [1.5, 6, 3]
    with pytest.raises(ValueError, match="one finite vector; 'b'"):
        KMeansPyramid([2], vectors.replace(0.1, np.nan)).fit()


def test_a_new_code_joins_the_cluster_of_codes_like_it():
    encoder = BlendEncoder({"NAICS": KMeansPyramid([10, 3])}, extras="level").fit(X, y)
    largest = X["NAICS"].mode()[0]
    twin, before = X[X["NAICS"] == largest].assign(NAICS="new"), encoder.transform(X)
    assert encoder.transform(twin[:1])["NAICS_level"].item() == 0
    encoder.observe(X[:5].assign(NAICS="new")).observe(twin).observe(X[:5].assign(NAICS=largest))
    clusters = encoder.pyramids_["NAICS"].clusters()
    assert clusters.loc["new"].tolist() == clusters.loc[largest].tolist()
    assert encoder.transform(twin[:1])["NAICS_level"].item() == 2
    assert encoder.transform(X).equals(before)


def test_many_clusters_are_found_region_by_region_and_nearly_as_tight_as_plain_k_means(monkeypatch):
    monkeypatch.setattr("hiergraph.graph.pyramid._MOST_AT_ONCE", 10_000)
    points = np.random.default_rng(0).normal(size=(1500, 3)).repeat(2, axis=0)
    vectors = pd.DataFrame(points, [f"c{i:04}" for i in range(len(points))])
    clusters = KMeansPyramid([1500, 300], embedder=vectors).fit().clusters()
    assert clusters.nunique().tolist() == [1500, 300]
    assert (clusters[1500][::2].to_numpy() == clusters[1500][1::2].to_numpy()).all()
    spread = ((vectors - vectors.groupby(clusters[300]).transform("mean")) ** 2).to_numpy().sum()
    assert spread < 1.2 * KMeans(300, random_state=0).fit(points).inertia_
