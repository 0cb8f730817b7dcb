import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from hiergraph import Hierarchy
from hiergraph.datasets import read_table, simulate_loans
from hiergraph.evaluation import Evaluation

ROOT = Path(__file__).parents[2]
LOANS = simulate_loans(600, 30).loans
PLAIN = ("--target", "Default", "--code", "naics:naics")


@pytest.fixture(autouse=True)
def files(run):
    LOANS.to_csv("loans.csv", index=False)


def test_help_loads_no_heavy_library():
    heavy = "{'torch', 'xgboost', 'pandas', 'sklearn', 'duckdb'}"
    program = (
        "import sys, hiergraph.cli\n"
        "try: hiergraph.cli.main(['evaluate', '--help'])\n"
        f"except SystemExit as stop: sys.exit(stop.code or {heavy} & set(sys.modules) or 0)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


@pytest.mark.slow
def test_a_messy_file_and_a_config_give_the_metrics_of_the_clean_file_and_options(run):
    status, verdict, notes = run("evaluate", "loans.csv", *PLAIN, "--splits", 1, "--out", "a")
    assert status == 0 and "Unseen codes" in verdict and "Note: Predictors: NoEmp" in notes
    assert {file.name for file in Path("a").iterdir()} == {
        *("metrics.csv", "differences.csv", "codes.csv", "report.html", "tsne.png")
    }

    table = LOANS.rename(columns={"default": "DEFAULT "}).to_csv(index=False, sep=";", decimal=",")
    Path("messy.csv").write_bytes(f"\ufeffLoans\n\n{table}".replace("\n", "\r\n").encode())
    Path("c.toml").write_text('target = "default"\ncode = "NAICS:naics"\nsplits = 5')
    run("evaluate", "messy.csv", "--config", "c.toml", "--splits", 1, "--out", "b")
    assert Path("a/metrics.csv").read_bytes() == Path("b/metrics.csv").read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--target", "defalt", "--code", "NAICS"), "nearest names are ['default'"),
        (("--target", "default"), "Give --code"),
        ((*PLAIN, "--sizes", "4,0"), "numbers of clusters"),
        ((*PLAIN, "--splits", 9), "from 1 to 5"),
        ((*PLAIN, "--code", "NAICS"), "names a column twice"),
        ((*PLAIN, "--positive", "yes"), "one of the classes"),
        (("--config", "loans.csv"), "not valid TOML"),
        (("--config", ROOT / "configs" / "sba.toml"), "no column 'MIS_Status'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_one_line_and_leaves_earlier_outputs(run, options, cause):
    Path("out").mkdir()
    Path("out/metrics.csv").write_text("earlier")
    status, printed, error = run("evaluate", "loans.csv", *options)
    assert (status, printed, error.count("\n")) == (1, "", 1)
    assert error.startswith("Error: ") and cause in error
    assert [file.read_text() for file in Path("out").iterdir()] == ["earlier"]


@pytest.mark.slow
def test_every_role_is_an_option_or_a_key_and_the_printed_program_runs(run):
    loans = simulate_loans(1500, 40, level_sd=(1.5, 0, 0, 0, 0)).loans[["NAICS", "default"]]
    loans["default"] = loans["default"].map({1: "lost", 0: "paid"})
    loans.assign(zip=loans.index % 9, size=1.5, year=2020 + loans.index // 750).to_csv(
        "it's.csv", index=False
    )
    edges = pd.DataFrame({"child": loans["NAICS"], "parent": loans["NAICS"].str[:2]})
    edges.drop_duplicates().to_csv("tree.csv", index=False)
    Path("c.toml").write_text('code = ["NAICS:table=tree.csv", "zip"]\nweight = "size"')
    options = "--config c.toml --target default --time year --positive LOST"
    status, printed, _ = run(f"evaluate it's.csv {options}")
    assert status == 0 and "All later rows: helps" in printed
    assert pd.read_csv("out/codes.csv")["code"].unique().tolist() == ["NAICS", "zip"]
    assert "share with default = lost" in Path("out/report.html").read_text(encoding="utf-8")
    exec(printed[printed.index("from hiergraph") :], space := {})
    assert len(space["table"]) == 1500 and "time='year'" in printed and "sample_weight" in printed


def test_an_interrupt_while_writing_leaves_nothing_behind(run, monkeypatch):
    def interrupted(self, folder):
        (folder / "metrics.csv").write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Evaluation, "write", interrupted)
    assert run("evaluate", "loans.csv", *PLAIN, "--splits", 1, "--predictors", "none")[0] == 130
    assert not list(Path("out").iterdir())


def test_the_report_says_what_the_reader_left_out(run):
    table = LOANS.assign(id=range(len(LOANS)))[["id", "NAICS", "default"]].to_csv(index=False)
    Path("in.csv").write_text(table + "Total,,120\n")
    assert run("evaluate", "in.csv", *PLAIN, "--splits", 1, "--predictors", "none")[0] == 0
    assert "left out as a row of sums" in Path("out/report.html").read_text(encoding="utf-8")


def test_build_writes_a_tree_of_the_asked_sizes_that_ignores_the_target(run):
    status, printed, _ = run("build", "loans.csv", *PLAIN, "--sizes", "8,3", "--out", "a")
    assert status == 0 and "8 clusters, silhouette" in printed
    tree = Hierarchy.from_table(read_table("a/pyramid.csv", ["child", "parent"]))
    assert tree.paths(LOANS["NAICS"]).nunique().tolist() == [3, 8, 30]

    bare = LOANS.drop(columns="default").assign(sector="s" + LOANS["NAICS"].str[:2])
    bare.to_csv("bare.csv", index=False)
    run("build", "bare.csv", "--code", "NAICS", "--sizes", "8,3", "--out", "tree.csv")
    assert Path("tree.csv").read_bytes() == Path("a/pyramid.csv").read_bytes()
    assert Path("tree.png").exists() and Path("a/tsne.png").exists()


@pytest.mark.slow
def test_the_demo_finds_the_planted_hierarchy_and_says_that_it_is_simulated(run):
    status, verdict, notes = run("demo")
    assert status == 0 and "Unseen codes: helps" in verdict
    assert "Encode NAICS" in verdict and "the hierarchy helps" in verdict
    assert "simulated" in notes
    assert "Simulated loans" in Path("out/demo/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_study_config_covers_every_published_figure_on_the_real_sample(run, data):
    config, titles = ROOT / "configs" / "sba.toml", data / "naics" / "2-6_digit_2022_Codes.xlsx"
    sample = data / "raw" / "SBAnational_sample.csv"
    status, _, notes = run(
        "evaluate", sample, "--config", config, "--splits", 1, "--titles", titles
    )
    assert status == 0 and "row(s): no NAICS code" in notes
    published = tomllib.loads(config.read_text())["published"]
    ours = pd.read_csv("out/metrics.csv").query("metric == 'pr_auc'").groupby("model")["method"]
    for model, figures in published["pr_auc"].items():
        assert set(figures) <= set(ours.get_group(model))
    comparison = Path("out/published.md").read_text(encoding="utf-8")
    assert all(finding["says"] in comparison for finding in published["findings"])
    assert "a sample" in comparison
    assert "31-33 Manufacturing" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("script", ["build_hierarchy", "blend_features", "plot_clusters"])
def test_the_example_scripts_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(ROOT / "scripts" / f"{script}.py"))
    assert "simulated" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("rows = 688081", "", "published has no rows"),
        ("rows = 688081", 'rows = "many"', "published.rows must be a whole number"),
        ("[0.349, 0.351]", "0.349", "must be two numbers"),
        ("-0.14", '"low"', "silhouettes must be numbers"),
        ('lower = "no code"', "", "published.findings has no lower"),
        ('lower = "no code"', 'lower = "none"', "must compare two methods"),
    ],
)
def test_a_malformed_published_table_is_one_line(run, right, wrong, cause):
    config = (ROOT / "configs" / "sba.toml").read_text(encoding="utf-8")
    Path("c.toml").write_text(config.replace(right, wrong), encoding="utf-8")
    status, _, error = run("evaluate", "loans.csv", "--config", "c.toml")
    assert (status, error.count("\n")) == (1, 1) and cause in error
