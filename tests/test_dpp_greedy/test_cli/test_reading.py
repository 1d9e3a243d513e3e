import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

import dpp_greedy as dg
from submodular.core import memory
from tests.test_dpp_greedy.test_cli.samples import BEST, IDS, NAMES, X, lines, save

CLEAN = lines()
SAVED = {
    "clean": {"rows": CLEAN},
    "byte-order mark": {"rows": CLEAN, "encoding": "utf-8-sig"},
    "CRLF": {"rows": CLEAN, "ending": "\r\n"},
    "CR": {"rows": CLEAN, "ending": "\r"},
    "semicolons and decimal commas": {"rows": lines(";", ",")},
    "semicolons": {"rows": lines(";")},
    "tabs": {"rows": lines("\t")},
    "tabs and decimal commas": {"rows": lines("\t", ",")},
    "title": {"rows": ["Survey of 2024", "made by us, in May", "", *CLEAN]},
    "title as wide as the table": {"rows": ["Rome, Oslo, Bern, Riga, 2024", *CLEAN]},
    "padded title": {"rows": ["Survey;;;;", "Year:;2024;;;", ";;;;", *lines(";", ",")]},
    "title that starts with a number": {"rows": ["2024,,,,", *CLEAN]},
    "blank rows": {"rows": ["", *CLEAN[:3], "", ",,,,", "  ", *CLEAN[3:], ",,,,", ""]},
    "upper case": {"rows": [CLEAN[0].upper(), *CLEAN[1:]]},
    "trailing separators": {"rows": [row + "," for row in CLEAN]},
    "spaces": {"rows": [row.replace(";", " ; ").replace('" ', '"') for row in lines(";")]},
    "saved index": {"rows": [f"{i * i or ''},{row}" for i, row in enumerate(CLEAN)]},
    "row numbers": {"rows": [f"{i or 'n'},{row}" for i, row in enumerate(CLEAN)]},
    "numeric id": {"rows": [f"{row},{i * 7 or 'User_ID'}" for i, row in enumerate(CLEAN)]},
    "counter last": {"rows": [f"{row},{i or 'n'}" for i, row in enumerate(CLEAN)]},
    "counter from 101": {"rows": [f"{i + 100 if i else 'n'},{r}" for i, r in enumerate(CLEAN)]},
    **{
        name: {"rows": [f"{row},{i * 7 or name}" for i, row in enumerate(CLEAN)]}
        for name in ["userid", "ID2", "SKU", "No.", "OrderNumber"]
    },
    "codes": {"rows": [f"{row},{f'{i * i:03}' if i else 'zip'}" for i, row in enumerate(CLEAN)]},
}


@pytest.mark.parametrize(
    ("form", "columns"), [*product(SAVED, [""]), *product(list(SAVED)[8:17], ["--columns a,b,c,d"])]
)
def test_a_table_as_people_save_it_gives_the_clean_picks_and_ids(run, form, columns):
    save(**SAVED[form])
    result = run(f"select in.csv -k 12 --id-column name {columns}")
    assert result.indices == list(BEST)
    assert result.gains == pytest.approx(BEST.gains)
    assert [row[1] for row in result.rows[1:]] == BEST.take(IDS)
    assert columns or "using columns: a, b, c, d" in result.err.lower()


def _frame():
    return pd.DataFrame(X, columns=NAMES, index=pd.Index(np.arange(12) ** 2, name="when"))


def _vectors():
    return pd.DataFrame({"size": np.arange(12.0) ** 3, "vector": X.tolist()})


FORMATS = {
    "in.npy": lambda path: np.save(path, X),
    "big-endian.npy": lambda path: np.save(path, np.asfortranarray(X.astype(">f8"))),
    "fields.npy": lambda path: np.save(path, _frame().to_records(index=False)),
    "in.npz": lambda path: np.savez(
        path, y=np.arange(12) % 3, data=X, image=np.ones((12, 5, 5)), n=[3]
    ),
    "bare.csv": lambda path: np.savetxt(path, X, delimiter=","),
    "savetxt.txt": lambda path: np.savetxt(path, X),
    "aligned.txt": lambda path: np.savetxt(path, X, "%9.4f", header="Survey\na b c d"),
    "rows-commented-out.txt": lambda path: np.savetxt(
        path, X, newline="\n# 99 99 99 99\n", header="Two lines\nof words", footer="The end"
    ),
    "commented.csv": lambda path: np.savetxt(path, X, delimiter=",", header="a,b,c,d"),
    "numbered.csv": lambda path: pd.DataFrame(X).to_csv(path, index=False),
    "indexed.csv": lambda path: pd.DataFrame(X).to_csv(path),
    "in[1].parquet": lambda path: _frame().to_parquet(path),
    "in.jsonl": lambda path: _frame().to_json(path, orient="records", lines=True),
    "lists.jsonl": lambda path: save(map(json.dumps, X.tolist()), path),
    "vectors.parquet": lambda path: _vectors().to_parquet(path),
    "vectors.jsonl": lambda path: _vectors().to_json(path, orient="records", lines=True),
    "bare-vectors.csv": lambda path: _vectors()["vector"].to_csv(path, index=False, header=False),
    "text-codes.parquet": lambda path: _frame().assign(shop=["12", "7"] * 6).to_parquet(path),
    "vectors.csv": lambda path: _vectors().to_csv(path),
    "numpy-scalars.csv": lambda path: _vectors().assign(vector=list(map(list, X))).to_csv(path),
    "arrays.csv": lambda path: _vectors().assign(vector=list(map(repr, X))).to_csv(path),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_gains(run, name):
    FORMATS[name](name)
    result = run(f"select {name} -k 12")
    assert result.rows[0] == ["index", "gain"]
    assert result.indices == list(BEST)
    assert result.gains == pytest.approx(BEST.gains)


def test_one_leading_zero_anywhere_makes_codes_but_measurements_stay(run):
    rows = [f"{'02134' if i == 1 else 10001 + i % 7},{i * i}.5,{i % 3}" for i in range(200)]
    save(["area,acid,NO", *rows])
    assert "using columns: acid, NO; left out: area" in run("select in.csv -k 2").err


KEYS = np.random.default_rng(0).permutation(12)


@pytest.mark.parametrize(
    ("first", "keys"),
    [
        (False, np.arange(12) ** 2),
        (False, 500 + KEYS),
        (False, 310_000 + 7919 * KEYS),
        (False, (KEYS - 5) * 2**59 + 123_456_789),
        (True, 1000 + 701 * KEYS),
    ],
)
def test_what_may_be_an_id_under_any_name_is_asked_about(run, first, keys):
    frame = pd.DataFrame(X, columns=NAMES)
    frame.insert(0 if first else 2, "konto", keys)
    frame.to_csv("in.csv", index=False)
    result = run("select in.csv -k 12")
    assert "column 'konto' holds whole numbers that never repeat" in result.error
    assert run("select in.csv -k 12 --id-column konto").indices == list(BEST)


def test_what_rises_with_a_measurement_is_no_id(run):
    save(["people,output", *(f"{198_712 + 199 * i + i % 3},{i + 0.5}" for i in range(30))])
    assert "using columns: people, output" in run("select in.csv -k 2").err


def test_grades_that_end_in_a_word_are_a_category(run):
    save(["pay,children", *(f"{i}.5,{['0', '1', '2', '3+'][i % 4]}" for i in range(20))])
    assert "encoded categories: children" in run("select in.csv -k 2").err


def test_years_after_a_name_are_a_header(run):
    save(["country,1960,1961,1962,1963", *CLEAN[1:]])
    assert run("select in.csv -k 12").indices == list(BEST)


def test_a_shuffled_counter_is_left_out_but_whole_measurements_stay(run):
    income, people = 30_000 + 6500 * KEYS, 3**KEYS + 40
    frame = pd.DataFrame(
        {"age": 20 + 4 * KEYS, "n": KEYS, "pay": income, "pop": people, "a": X[:, 0]}
    )
    frame.to_csv("in.csv", index=False)
    assert "using columns: age, pay, pop, a; left out: n" in run("select in.csv -k 2").err


def test_a_named_range_index_is_a_column_but_no_feature(run):
    _frame().set_axis(pd.RangeIndex(100, 124, 2, name="when")).to_parquet("in.parquet")
    assert run("select in.parquet -k 12 -o out.parquet").indices == list(BEST)
    assert pd.read_parquet("out.parquet")["when"].tolist() == [100 + 2 * i for i in BEST]


def test_parquet_columns_of_one_name_are_refused(run):
    parquet.write_table(pa.table(list(X.T), names=["a", "b", "b", "c"]), "in.parquet")
    assert "two columns are named 'b'" in run("select in.parquet -k 2").error


def test_json_that_quotes_every_number_keeps_its_whole_ones(run):
    save([json.dumps({"a": f"{i}.5", "b": f"{i % 3}"}) for i in range(9)], "in.jsonl", "\r")
    assert "using columns: a, b\n" in run("select in.jsonl -k 2").err


def test_a_date_that_python_cannot_hold_is_text(run):
    days = pa.array(np.arange(12, dtype=np.int32) + 2_932_897, pa.date32())
    parquet.write_table(pa.table({"day": days, "v": X.tolist()}), "in.parquet")
    assert run("select in.parquet -k 1 --id-column day").rows[1][1] == "10000-01-01"


def test_shards_may_spell_their_columns_in_another_case(run):
    Path("shards").mkdir()
    save(CLEAN[:6], "shards/1.csv")
    save([CLEAN[0].upper(), *CLEAN[6:]], "shards/2.csv")
    assert run("select shards -k 12").indices == list(BEST)


def test_a_sparse_file_stays_sparse(run, monkeypatch):
    seen = []
    monkeypatch.setattr(dg, "select", lambda X, k, **_: seen.append(X) or BEST)
    sparse.save_npz("in.npz", sparse.coo_matrix(X))
    assert run("select in.npz -k 12 -o out.npz").status == 0
    assert np.array_equal(seen[0].toarray(), X)
    assert np.array_equal(sparse.load_npz("out.npz").toarray(), X[BEST])


@pytest.mark.parametrize("ids", [IDS, ["2020-01-01"] * 12, [2**70 + i for i in range(12)]])
def test_json_ids_stay_as_typed(run, ids):
    records = [{"id": name, "v": row} for name, row in zip(ids, X.tolist(), strict=True)]
    save(map(json.dumps, records), "in.jsonl", "\r\n\r\n", "utf-8-sig")
    rows = run("select in.jsonl -k 12 --id-column id").rows
    assert [row[1] for row in rows[1:]] == [str(name) for name in BEST.take(ids)]


@pytest.mark.parametrize("suffix", [".npy", ".parquet", ".csv"])
def test_shards_are_read_in_the_order_of_their_numbers(run, suffix):
    Path("shards").mkdir()
    Path("shards/_SUCCESS").touch()
    for number, part in zip([1, 2, 3, 10], np.split(X, [5, 5, 8]), strict=True):
        frame, path = pd.DataFrame(part, columns=NAMES), f"shards/part-{number}{suffix}"
        np.save(path, part) if suffix == ".npy" else getattr(frame, f"to_{suffix[1:]}")(path)
    assert run("select shards -k 12 -o out.npy").indices == list(BEST)
    assert np.array_equal(np.load("out.npy"), X[BEST])
    assert "among the input's shards" in run(f"select shards -k 2 -o shards/out{suffix}").error


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("option", ["", "--header"])
def test_a_header_with_no_cell_for_the_row_names_loses_no_row(run, separator, option):
    rows = [[f'"{i + 1}"', *map(repr, row)] for i, row in enumerate(X.tolist())]
    save(map(separator.join, [[f'"{name}"' for name in NAMES], *rows]), "in.txt")
    assert run(f"select in.txt -k 12 {option}").indices == list(BEST)


def test_commas_that_end_all_rows_but_the_header_shift_no_name(run):
    save([CLEAN[0], *(f"{row}," for row in CLEAN[1:])])
    assert run("select in.csv -k 12 --columns a,b,c,d").indices == list(BEST)


@pytest.mark.parametrize("cell", ["", "NA", "nan", "#N/A", "?", " - "])
def test_an_empty_cell_takes_its_columns_median(run, cell):
    save(["a,b", "1.5,1", f"2.5,{cell}", "3.5,2", "4.5,9"])
    result = run("select in.csv -k 4 -o out.npy")
    assert np.load("out.npy")[result.indices.index(1)].tolist() == [2.5, 2]
    assert "empty cells filled (1): b" in result.err


@pytest.mark.parametrize("cell", ["oops", "inf", "$5", '"1,5"', "1e999"])
@pytest.mark.parametrize("row", [0, 7])
def test_a_bad_cell_is_named(run, cell, row):
    rows = lines()
    rows[row + 1] = f"x,1,{cell},3,4"
    save(rows)
    assert f"row {row} (from 0), column 'b'" in run("select in.csv -k 2").error


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("in.csv", [], "has no rows"),
        ("in.csv", ["a,b"], "has no rows"),
        ("in.csv", ["a,a", "1,2"], "two columns are named 'a'"),
        ("in.csv", [*CLEAN, "x,1,2"], "'x,1,2' has 3 cells, not 5"),
        ("in.csv", [*CLEAN, "x,1,2,3,4,5"], "has 6 cells, not 5"),
        ("in.csv", ["a,b", '1,"x', "2,y", "3,z"], "never closed"),
        ("in.csv", ["a;b", "1.234;2", "5.678;3"], "decimals or thousands"),
        ("in.csv", ["a\tb", "1,234\t2", "5,678\t3"], "--decimal"),
        ("in.csv", ["a;b", "1,5;2,5", "1.234;3,5"], "row 1 (from 0), column 'a'"),
        ("in.csv", ["a,b", "$1,2", "$3,4"], "row 0 (from 0), column 'a'"),
        ("in.csv", ["a,b", "1.5-,2", "3.5-,4"], "row 0 (from 0), column 'a'"),
        ("in.csv", ["id,a,b", "x,1,2", "y,3,4", "Total,4,6"], "holds totals"),
        ("in.csv", CLEAN[5:], "--header or --no-header"),
        ("in.csv", ["x", "1,5", "2,5"], "--header or --no-header"),
        ("in.csv", ["1,NA,3", "2,1,2", "3,4,5"], "--header or --no-header"),
        ("in.csv", ["p,0,1", "q,-2,3", "r,4,1"], "--header or --no-header"),
        ("in.csv", ["1,oops,3", "2,1,2", "3,4,5"], "--header or --no-header"),
        ("in.csv", ["2020,2021,2022", "5,1,2", "3,9,5"], "--header or --no-header"),
        ("in.csv", ["a,b", "x,1,2", "x,3,4"], "the header, give it 3 cells"),
        ("in.csv", ["text,label", "good film,1", "bad film,0", "so so,1"], "--text-column text"),
        (
            "in.csv",
            ["s,stars", *[f"this is as I say {i},{i % 5}" for i in range(9)]],
            "--text-c",
        ),
        ("in.csv", ["u,stars", *[f"播放歌曲{i},{i % 3}" for i in range(9)]], "--text-column u"),
        ("in.csv", ["text,n,score", "ok,1,0.5", "bad,1,0.7"], "--text-column text"),
        ("in.txt", ["Well, it works.", "It does not", "One, two, three"], "--text-column text"),
        ("in.txt", ["Well, it works.", "No, it does not"], "--text-column text"),
        ("in.csv", ["v", '"[1,2]"', '"[3,,4]"', '"[5,6]"'], "row 1 (from 0), column 'v'"),
        ("in.txt", ["1.5:2.5", "3.5:4.5"], "--separator"),
        ("in.txt", ["n", "1 234", "5 678", "9 012"], "write it plainly"),
        ("in.csv", ["a,b", *(f"{i}.5,{i if i < 6 else 'x'}" for i in range(10))], "row 6 (from 0)"),
        ("in.csv", ["id,city", "1,Rome"], "--text-column"),
        ("in.jsonl", ['{"v": [1, 2]}', '{"v": [1]}', '{"v": [3, 4]}'], "row 1 (from 0)"),
        ("in.jsonl", ['{"v": [1, 2]}', '{"v": [1, null]}'], "row 1 (from 0)"),
        ("in.jsonl", ['{"a": 1}', '{"a": "x"}', '{"a": 2}'], "row 1 (from 0), column 'a'"),
        ("in.jsonl", ['{"a": 1}', '{"a": '], "row 1 is not one line of JSON"),
        ("in.jsonl", ['{"v": [1], "w": [2]}'], "choose with --columns"),
        ("in.npy", ["junk"], "in.npy: "),
        ("in.npz", ["junk"], "in.npz: "),
        ("in.parquet", ["junk"], "in.parquet: "),
        ("in.xlsx", ["junk"], "must end in one of"),
    ],
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_cause(run, name, rows, cause):
    save(rows, name)
    assert cause in run(f"select {name} -k 2").error


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_by_the_user(run, encoding):
    save(CLEAN, encoding=encoding)
    assert "--encoding" in run("select in.csv -k 12").error
    assert "Zoë" in run(f"select in.csv -k 12 --id-column name --encoding {encoding}").out


def test_options_settle_an_ambiguous_file(run):
    save(["p;1,234;2", "q;5,678;3"])
    assert run("select in.csv -k 2 --no-header --decimal comma -o out.npy").indices == [0, 1]
    assert np.load("out.npy").tolist() == [[1.234, 2], [5.678, 3]]


def test_a_file_that_cannot_fit_is_refused_unread(run, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    with open("in.csv", "wb") as file:
        file.truncate(10**8)
    assert "needs 0.5 GB of memory" in run("select in.csv -k 2").error


def test_pickles_are_never_loaded(run):
    np.savez("in.npz", X=X.astype(object))
    assert "pickle" in run("select in.npz -k 2").error


def test_only_tables_need_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    save(CLEAN)
    np.save("in.npy", X)
    assert "dpp-greedy[tables]" in run("select in.csv -k 2").error
    assert run("select in.npy -k 12 -o out.csv").indices == list(BEST)
    assert np.array_equal(np.loadtxt("out.csv", delimiter=",", skiprows=1), X[BEST])
