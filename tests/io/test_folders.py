import pandas as pd
import pytest

from hiergraph.datasets import read_table

ROWS = pd.DataFrame({"amount": [1.5, 2.5]})


def write(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    ROWS.to_csv(file, index=False) if file.suffix == ".csv" else ROWS.to_parquet(file)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_partitions_are_columns(tmp_path, suffix):
    codes = ["0101", "1e3", "__HIVE_DEFAULT_PARTITION__", "a%2Fb's"]
    for year, code in enumerate(codes, 2020):
        write(tmp_path / f"year={year}" / f"hs={code}" / f"part-0.{suffix}")
    (tmp_path / "year=2020" / "hs=0101" / f"part-1.{suffix}").touch()
    found = read_table(tmp_path, text=["hs"]).fillna("blank")
    assert found["hs"][::2].tolist() == ["0101", "1e3", "blank", "a/b's"]
    assert found["year"][::2].tolist() == [2020, 2021, 2022, 2023]
    assert found["amount"].tolist() == [1.5, 2.5] * 4


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_partition_of_codes_keeps_its_zeros(tmp_path, suffix):
    for code in ("0101", "2202"):
        write(tmp_path / f"hs={code}" / f"0.{suffix}")
    assert read_table(tmp_path, text=["hs"])["hs"][::2].tolist() == ["0101", "2202"]


@pytest.mark.parametrize("folder", ["", "table", "table/data", "table/data/year=2020"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark streaming"),
    ],
)
def test_a_table_whose_log_says_which_rows_are_live_is_refused(tmp_path, folder, log, kind):
    write(tmp_path / "table" / "data" / "year=2020" / "0.parquet")
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).write_text("{}")
    with pytest.raises(ValueError, match=f"{kind} table.*live rows"):
        read_table(tmp_path / folder)
