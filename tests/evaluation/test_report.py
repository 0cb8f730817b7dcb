import copy
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score
lazy from playwright.sync_api import expect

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


@pytest.mark.parametrize(
    ("source", "plot", "axis"),
    [
        ("metrics", "plot_comparison", "x"),
        ("differences", "plot_differences", "x"),
        ("gain_by_count", "plot_gain_by_count", "y"),
    ],
)
def test_one_dreadful_method_leaves_the_axis_readable_and_shows_its_value(
    result, source, plot, axis
):
    table, changed = getattr(result, source).copy(), copy.copy(result)
    dreadful = table["method"] == "scikit-learn encoder"
    table.loc[~dreadful, ["value", "low", "high"]] = 1, 0.5, 1.5
    table.loc[dreadful, ["value", "low", "high"]] = -124, -150, -100
    setattr(changed, source, table)
    figure = getattr(changed, plot)()
    low, high = figure.layout[f"{axis}axis"].range
    assert -1 < low < 0.5 and 1.5 < high < 2
    assert {text for trace in figure.data if trace.text is not None for text in trace.text} == {
        "-124"
    }


def test_earlier_rows_of_the_metrics_keep_their_places_and_differences_are_filed(result, folder):
    table = pd.read_csv(folder / "metrics.csv")
    added = (table["metric"] == "auc") | table["method"].str.startswith("joint")
    assert added.is_monotonic_increasing and added.any()
    assert set(pd.read_csv(folder / "differences.csv")["against"]) == {result.verdict.method}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module", params=[1280, 390], ids=["laptop", "phone"])
def page(request, browser, folder):
    """The report, which must cause no error and no request while it is used."""
    page = browser.new_page(
        viewport={"width": request.param, "height": 800},
        has_touch=request.param < 600,
        offline=True,
        permissions=["clipboard-read", "clipboard-write"],
    )
    faults, requests = [], set()
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.add(request.url))
    page.goto((folder / "report.html").as_uri())
    yield page
    page.close()
    assert not faults
    assert requests == {(folder / "report.html").as_uri()}


def dots(page, figure="map"):
    """Each dot's centre and diameter on the screen."""
    page.locator(f"#{figure} .plot").scroll_into_view_if_needed()
    return page.locator(f"#{figure} .scatterlayer .point").evaluate_all(
        """all => all.map((dot) => dot.getBoundingClientRect())
            .map((box) => [box.x + box.width / 2, box.y + box.height / 2, box.width])"""
    )


@pytest.mark.service
def test_every_chart_is_drawn_and_every_cell_is_on_the_screen(result, page):
    expect(page.locator("#verdict h2")).to_have_text(result.verdict.headline)
    for figure in page.locator("figure").all():
        expect(figure.locator(".main-svg").first).to_be_visible()
    for summary in page.locator("section > details > summary").all():
        summary.click()
    expect(page.locator("#paired tbody tr")).to_have_count(len(result.methods) - 1)
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    edges = page.locator("td, .node > span").evaluate_all(
        "all => all.map((cell) => cell.getBoundingClientRect().right)"
    )
    assert max(edges) <= width


@pytest.mark.service
def test_the_copy_button_gives_a_program_that_runs(result, page):
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == result.verdict.python
    exec(copied, {})


@pytest.mark.service
def test_pointing_at_a_large_dot_names_it_though_a_small_one_overlaps(result, page):
    codes = result.map.points.index
    page.evaluate(
        """async () => {
            const plot = document.querySelector("#map .plot");
            const [x, y] = ["x", "y"].map((axis) => Array.from(plot._fullData[0][axis]));
            const { xaxis } = plot._fullLayout;
            [x[x.length - 1], y[y.length - 1]] = [xaxis.p2c(xaxis.c2p(x[0]) + 2.5), y[0]];
            await Plotly.restyle(plot, { x: [x], y: [y] });
        }"""
    )
    for position in (0, -1, 1):
        x, y, _ = dots(page)[position]
        point = page.touchscreen.tap if page.viewport_size["width"] < 600 else page.mouse.move
        point(round(x), round(y))
        expect(page.locator("#map .hovertext")).to_contain_text(f"{codes[position]} {AWKWARD}")


@pytest.mark.service
def test_the_map_zooms(page):
    before = np.ptp(dots(page), axis=0)[0]
    page.locator("#map [data-title='Zoom in']").click()
    assert np.ptp(dots(page), axis=0)[0] > 1.2 * before


@pytest.mark.service
def test_the_tree_opens_and_a_search_puts_the_exact_match_first(result, page):
    before = page.locator("#tree .node").count()
    page.locator("#tree summary").nth(1).click()
    expect(page.locator("#tree .node")).not_to_have_count(before)
    page.fill("#search", "11")
    expect(page.locator("#tree .node b").nth(1)).to_have_text("11")
    page.fill("#search", code := result.problem.codes.index[0])
    expect(page.locator("#tree .node")).to_have_count(6)
    expect(page.locator("#tree .exact")).to_contain_text(f"{code} {AWKWARD}")


@pytest.mark.service
def test_after_going_back_each_control_agrees_with_what_it_shows(page):
    page.locator("#map select").select_option("3 clusters")
    expect(page.locator("#map .legendtext")).to_have_count(3)
    page.fill("#search", "no such code")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#map .point").first).to_be_attached()
    chosen = page.locator("#map select").input_value()
    expect(page.locator("#map .legendtext")).to_have_count({"rate": 0, "3 clusters": 3}[chosen])
    assert bool(page.locator("#search").input_value()) != bool(page.locator("#tree .node").count())
