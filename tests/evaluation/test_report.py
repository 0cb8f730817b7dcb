import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from hiergraph import Hierarchy, evaluate
from hiergraph.datasets import simulate_loans
from hiergraph.evaluation import CodeMap

AWKWARD = "O'Brien <b>x</b> =1+1 $a_b^$ </script>"


@pytest.fixture(scope="module")
def result():
    simulated = simulate_loans(1500, 60)
    titles = dict.fromkeys([*simulated.codes.index, *simulated.codes["sector"]], AWKWARD)
    loans = simulated.loans.rename(columns={"default": "<i>$y^$"})
    return evaluate(loans, "<i>$y^$", "NAICS", Hierarchy.naics(), titles=titles, splits=1)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    result.write(folder)
    return folder


def test_awkward_text_is_never_markup(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<b>x</b>" not in page and "<i>$y" not in page
    assert (folder / "tsne.png").read_bytes().startswith(b"\x89PNG")


def test_the_chart_shows_the_figures_of_the_table(result, folder):
    table = pd.read_csv(folder / "metrics.csv")
    gains = table.query("model == 'xgboost' and metric == 'gain' and split == 'unseen'")[1:]
    (trace,) = result.plot_comparison().select_traces({"name": "unseen"})
    np.testing.assert_allclose(trace.x, gains["value"], rtol=1e-5)
    np.testing.assert_allclose(trace.x + trace.error_x.array, gains["high"], atol=1e-4)


def test_the_map_finds_planted_clusters_and_scores_them_as_scikit_learn_does():
    rng, group = np.random.default_rng(0), np.arange(60) % 3
    vectors = pd.DataFrame(10 * np.eye(3)[group] + rng.normal(size=(60, 3)))
    chart = CodeMap.of(vectors, pd.DataFrame({"rows": np.ones(60)}))
    assert chart.silhouettes.idxmax() == "3 clusters"
    assert chart.silhouettes.max() == pytest.approx(silhouette_score(vectors, group))
    assert silhouette_score(chart.points[["x", "y"]].sort_index(), group) > 0.5


@pytest.mark.slow
def test_with_100_000_codes_the_report_is_small_and_says_what_it_shows(tmp_path):
    loans = simulate_loans(110_000, 100_000).loans
    titles = dict.fromkeys(loans["NAICS"], "A title as long as those of tariff lines. " * 5)
    options = {"titles": titles, "splits": 1, "sizes": [20], "predictors": ["NoEmp", "urban"]}
    evaluate(loans, "default", "NAICS", Hierarchy.naics(), **options).write(tmp_path)
    page = (tmp_path / "report.html").read_bytes()
    assert len(page) < 10_000_000
    assert b"largest of 100,000" in page and b'id="tree-limit"' in page


@pytest.mark.service
@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_works_offline_in_a_browser(result, folder, width):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        faults, requests = [], []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        expect = playwright.expect

        expect(page.locator("#verdict h2")).to_have_text(result.verdict.headline)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        for figure in page.locator("figure").all():
            expect(figure.locator(".main-svg").first).to_be_visible()

        page.locator("#map .point").first.hover(force=True)
        expect(page.locator("#map .hovertext")).to_contain_text(AWKWARD)
        page.locator("#map select").select_option("3 clusters")
        expect(page.locator("#map .legendtext")).to_have_count(3)

        before = page.locator("#tree .node").count()
        page.locator("#tree summary").nth(1).click()
        expect(page.locator("#tree .node")).not_to_have_count(before)
        code = result.problem.codes.index[0]
        page.fill("#search", code)
        expect(page.locator("#tree .node")).to_have_count(6)
        expect(page.locator("#tree .node").last).to_contain_text(f"{code} {AWKWARD}")

        assert not faults
        assert requests == [(folder / "report.html").as_uri()]
