"""What `apply` and `sql` write, and what they say when they can't."""

import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from hiergraph import BlendEncoder, Hierarchy

NEW = pd.DataFrame({"loan_id": ["007", "8"], "dept": ["a", "b"], "sku": ["東", "new"]})


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """With m = 2, sku 東 is worth 7/8 and dept b 1/4."""
    monkeypatch.chdir(tmp_path)
    train = pd.DataFrame({"dept": list("aabb"), "sku": list("東東vv")})
    codes = {"sku": Hierarchy.from_columns(["dept"])}
    BlendEncoder(codes, blend="m-estimate", m=2).fit(train, [1, 1, 0, 0]).save("model")
    NEW.to_csv("new.csv", index=False)


def command(line, **options):
    arguments = [sys.executable, "-m", "hiergraph", *line.split()]
    return subprocess.run(arguments, stderr=subprocess.PIPE, text=True, check=False, **options)


def test_apply_can_keep_the_codes_as_the_file_wrote_them(run):
    Path("new.csv").write_text('SKU,id,dept\n"=""東""",007,a\n"=""new""",8,b\n', "utf-8")
    assert run("apply model new.csv --out o.csv --keep-codes")[0] == 0
    assert Path("o.csv").read_text("utf-8").splitlines() == [
        "SKU,sku_value,id,dept",
        '"=""東""",0.875,007,a',
        '"=""new""",0.25,8,b',
    ]


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--keep loan_id", [(7 / 8, "007"), (1 / 4, "8")]),
        ("--keep-codes", [("007", "a", "東", 7 / 8), ("8", "b", "new", 1 / 4)]),
    ],
)
def test_sql_keeps_ids_and_joins_the_lookup_file_as_any_loader_reads_it(run, option, expected):
    query = run(f"sql model --dialect sqlite --lookup codes.csv {option}")[1]
    with closing(sqlite3.connect(":memory:")) as connection:
        NEW.to_sql("data", connection, index=False)
        pd.read_csv("codes.csv").to_sql("codes", connection, index=False)
        assert connection.execute(query).fetchall() == expected


def test_a_redirected_query_is_utf8_under_any_locale():
    with Path("q.sql").open("wb") as out:
        done = command("sql model", stdout=out, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0
    connection = duckdb.connect()
    connection.register("data", NEW)
    found = connection.sql(Path("q.sql").read_text("utf-8")).fetchall()
    assert sorted(found) == [(1 / 4, "8"), (7 / 8, "007")]


def test_a_full_disk_under_standard_output_is_one_line():
    with Path("/dev/full").open("wb") as out:
        done = command("sql model", stdout=out)
    assert done.returncode == 1
    assert done.stderr == "Error: Can't write to standard output: No space left on device.\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "out"),
    [
        ("apply model new.csv --out", "o.csv"),
        ("apply model new.csv --out", "o.parquet"),
        ("apply model new.csv --out", "o.xlsx"),
        ("fit new.csv --target y --code sku --predictors none --out", "m"),
        ("fit new.csv --target y --code sku --predictors none --out m --features", "f.csv"),
    ],
)
def test_an_output_with_no_room_is_named_and_the_earlier_one_stays(line, out):
    rows = pd.DataFrame({"id": range(3000), "dept": "a", "sku": range(3000), "y": [0, 1] * 1500})
    rows.to_csv("new.csv", index=False)
    Path(out).write_text("earlier")
    limit = (resource.RLIMIT_FSIZE, (2000, 2000))
    done = command(f"{line} {out}", preexec_fn=lambda: resource.setrlimit(*limit))
    assert done.returncode == 1 and Path(out).read_text() == "earlier"
    assert done.stderr == f"Error: Can't write {out!r}: File too large.\n"
