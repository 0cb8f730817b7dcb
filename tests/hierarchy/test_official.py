import duckdb
import pandas as pd
import pytest

from hiergraph import BlendEncoder, BlendRegressor, Hierarchy

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ICD9, ICD10, HS = Hierarchy.icd9(), Hierarchy.icd10(), Hierarchy.hs()


@pytest.mark.parametrize(
    ("hierarchy", "spellings", "path"),
    [
        (ICD9, ["250.01", "25001", 25001], "240-279 249-259 250 2500 25001"),
        (ICD9, ["250.0", "2500"], "240-279 249-259 250 2500"),
        (ICD9, ["008.45", "8.45", "00845"], "001-139 001-009 008 0084 00845"),
        (ICD9, [38, "38", "038"], "001-139 030-041 038"),
        (ICD9, ["E849.0", "e8490"], "E000-E999 E849-E849 E849 E8490"),
        (ICD9, ["V58.61", "V5861"], "V01-V91 V50-V59 V58 V586 V5861"),
        (ICD9, ["?"], "?"),
        (ICD10, ["E11.9", "e119", "E11.9†"], "E00-E90 E08-E14 E11 E119"),
        (ICD10, ["M45", "M45X", "M45.X", "M45.-"], "M00-M99 M45-M49 M45"),
        (ICD10, ["D49"], "C00-D49 D37-D49 D49"),
        (ICD10, ["D50"], "D50-D89 D50-D53 D50"),
        (ICD10, ["H60"], "H60-H95 H60-H62 H60"),
        (ICD10, ["C4A"], "C00-D49 C43-C44 C4A"),
        (ICD10, ["W19.XXXA"], "V00-Y99 W00-W19 W19 W19X W19XX W19XXX W19XXXA"),
        (HS, ["0101.21", "010121", 10121, "10121", "101.21", "0101 21"], "I 01 0101 010121"),
        (HS, ["84.71", 8471, "8471.0"], "XVI 84 8471"),
        (HS, ["0101.21.0010", 101210010], "I 01 0101 010121 01012100 0101210010"),
        (HS, ["2106.90.100", "2106.90-100"], "IV 21 2106 210690 21069010 210690100"),
        (HS, ["847130000"], "XVI 84 8471 847130 84713000 847130000"),
    ],
)
def test_a_code_has_one_path_however_it_is_written(hierarchy, spellings, path):
    for code in spellings:
        assert hierarchy.paths([code]).iloc[0].tolist() == path.split()


def test_national_lines_of_odd_length_keep_it():
    assert HS.paths(["210690100", "847130000", "851712000"])["chapter"][0] == "21"


def test_chapters_and_sections_are_those_of_the_data_sets(data):
    diabetes = pd.read_parquet(data / "tabular" / "diabetes.parquet")
    chapters = ICD9.paths(diabetes["diag_1"])["chapter"].str.replace(r"([EV]).*", r"\1", regex=True)
    assert chapters.tolist() == diabetes["diag_1_chapter"].tolist()
    imports = pd.read_parquet(data / "tabular" / "imports.parquet").sort_values("hs6")
    found = HS.paths(imports["hs6"].astype(int))
    assert found["subheading"].tolist() == imports["hs6"].tolist()
    assert (pd.factorize(found["section"])[0] == pd.factorize(imports["hs_section"])[0]).all()
    naics = pd.read_csv(data / "naics" / "naics_codes.csv").query("vintage == 2022 and level == 2")
    assert Hierarchy.naics().titles == dict(zip(naics["code"], naics["title"], strict=True))


def test_a_diagnosis_keeps_its_value_without_its_dot(values):
    found = values(ICD10, ["E11.9", "E10.9", "M45"], [0.9, 0.5, 0.1], ["e119", "E11.9", "M45X"])
    assert found == pytest.approx([0.9, 0.9, 0.1], abs=0.06)


@pytest.mark.parametrize(
    ("hierarchy", "codes", "titles"),
    [
        (Hierarchy.naics(), ["311111", "2211"], {"31-33": "Manufacturing", "22": "Utilities"}),
        (ICD9, ["174.9", "311"], {"140-239": "Neoplasms", "290-319": "Mental disorders"}),
        (HS, ["5001", "52"], {"XI": "Textiles and textile articles", "50": "Silk", "52": "Cotton"}),
    ],
)
@pytest.mark.parametrize("kind", [BlendEncoder, BlendRegressor])
def test_tables_have_the_official_titles(kind, hierarchy, codes, titles):
    fitted = kind({"code": hierarchy}).fit(pd.DataFrame({"code": codes * 20}), range(40))
    table = fitted.table("code").query("title != ''")
    assert dict(zip(table["code"], table["title"], strict=True)) == titles


def test_a_value_does_not_depend_on_the_size_of_the_batch():
    rows = pd.DataFrame({"c": ["2106.9", "0210.69"]})
    encoder = BlendEncoder({"c": HS}, blend="m-estimate", m=0).fit(rows, [1.0, 5.0])
    few, many = (encoder.transform(pd.DataFrame({"c": ["21069"] * n}))["c"][0] for n in (1, 5000))
    assert few == many == encoder.transform(rows)["c"][1]


def test_a_space_may_stand_for_the_dot_of_an_icd10_code():
    rows = pd.DataFrame({"c": ["S72.001A", "E11.9"]})
    encoder = BlendEncoder({"c": ICD10}, blend="m-estimate", m=0).fit(rows, [1, 0])
    spaced = pd.DataFrame({"c": ["S72 001A"]})
    in_sql = duckdb.from_df(spaced).query("spaced", encoder.to_sql("spaced")).fetchall()
    assert encoder.transform(spaced)["c"][0] == in_sql[0][0] == 1
    with pytest.raises(ValueError, match="several codes"):
        ICD10.paths(["S72 E119"])
