import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import dpp_greedy as dg
from dpp_greedy.cli import writing
from dpp_greedy.files.sources import spooling
from dpp_greedy.greedy.sharded import opening
from tests.test_dpp_greedy.test_cli.samples import BEST, IDS, NAMES, X, lines, save


def test_special_columns_reach_the_solver_and_are_not_features(run):
    quality, costs, groups = np.linspace(1, 9, 12), np.arange(12) % 4 + 1, np.arange(12) % 3
    frame = pd.DataFrame(X, columns=NAMES).assign(q=quality, price=costs, g=groups, sku=costs * 99)
    frame.to_csv("in.csv", index=False)
    result = run(
        "select in.csv --kernel rbf --length-scale 2 --quality-column Q --id-column sku "
        "--group-column g --max-per-group 2 --cost-column price --budget 9 --given 3 --exclude 11,9"
    )
    limits = {"groups": groups, "max_per_group": 2, "costs": costs, "budget": 9}
    expected = dg.select(
        X, None, kernel="rbf", length_scale=2, quality=quality, given=[3], exclude=[11, 9], **limits
    )
    assert result.rows[0] == ["index", "sku", "gain"]
    assert result.indices == list(expected)
    assert result.gains == pytest.approx(expected.gains)


@pytest.mark.parametrize("rows", [["3", "11"], ["", "gain; Index", "1,5;3", ";", "0,5;11", " "]])
def test_a_file_of_indices_may_have_been_through_a_spreadsheet(run, rows):
    np.save("in.npy", X)
    save(rows, "first.csv", "\r\n", "utf-8-sig")
    expected = dg.select(X, 4, given=[3, 11])
    assert run("select in.npy -k 4 --given first.csv").indices == list(expected)


def test_a_checkpoint_is_kept_and_never_replaces_the_input(run):
    np.save("in.npy", X)
    for _ in range(2):
        assert run("select in.npy -k 12 --checkpoint saved").indices == list(BEST)
        assert Path("saved").exists()
    assert "in.npy" in run("select in.npy -k 12 --checkpoint in.npy").error
    assert np.array_equal(np.load("in.npy"), X)


@pytest.mark.parametrize("command", ["select", "cover"])
def test_parquet_shards_give_their_special_columns_and_whole_rows(run, command):
    costs, groups = np.arange(12) % 4 + 1, list("pqr") * 4
    frame = pd.DataFrame({"name": IDS, "v": X.tolist(), "price": costs, "g": groups})
    Path("shards").mkdir()
    for first in 0, 4, 8:
        frame[first : first + 4].to_parquet(f"shards/{first}.parquet", row_group_size=3)
    result = run(
        f"{command} shards --id-column NAME --group-column g --max-per-group 2 --cost-column price "
        "--budget 9 --refine --certify -o out.parquet --plot out.png"
    )
    limits = {"groups": groups, "max_per_group": 2, "costs": costs, "budget": 9}
    expected = getattr(dg, command)(X, None, refine=True, **limits)
    assert result.indices == list(expected)
    assert [row[1] for row in result.rows[1:]] == expected.take(IDS)
    written = pd.read_parquet("out.parquet")
    assert written["g"].tolist() == expected.take(groups)
    assert np.array_equal(np.stack(written["v"]), X[expected])
    assert run(f"{command} shards -k 0 -o out.csv").indices == []


def test_parquet_is_decoded_in_each_pass_without_room_for_a_copy(run, monkeypatch):
    pd.DataFrame({"v": X.tolist()}).to_parquet("in.parquet")
    monkeypatch.setattr(opening, "_READ_WHOLE", 0)
    copied = run("select in.parquet -k 12 --checkpoint saved")
    monkeypatch.setattr(spooling, "_temporary_room", lambda: 0)
    monkeypatch.setattr(spooling, "mapped_copy", None)
    for line in "--checkpoint saved", "":
        assert run(f"select in.parquet -k 12 {line}").indices == copied.indices == list(BEST)
    assert "passes over the files" in copied.err


def test_cover_certifies_and_plots(run):
    save(lines())
    result, expected = run("cover in.csv -k 3 --certify --plot p.png"), dg.cover(X, 3, certify=True)
    assert result.indices == list(expected)
    assert f"at most {expected.upper_bound:.6g}" in result.err
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


READERS = {
    ".csv": lambda path: pd.read_csv(path, sep=";", decimal=",", keep_default_na=False),
    ".tsv": lambda path: pd.read_csv(path, sep="\t", decimal=",", keep_default_na=False),
    ".parquet": pd.read_parquet,
    ".jsonl": lambda path: pd.DataFrame(map(json.loads, Path(path).read_bytes().splitlines())),
    ".npz": lambda path: pd.DataFrame(dict(np.load(path))),
}


@pytest.mark.parametrize("suffix", READERS)
def test_the_chosen_rows_are_written_whole(run, suffix):
    save(lines(";", ","))
    result = run(f"select in.csv -k 12 --columns a,c --id-column name -o out{suffix}")
    written = READERS[suffix](f"out{suffix}")
    assert written["name"].tolist() == [IDS[index] for index in result.indices]
    assert written[NAMES].to_numpy() == pytest.approx(X[result.indices])


@pytest.mark.parametrize("suffix", [*READERS, ".npy"])
def test_no_picks_still_make_a_file(run, suffix):
    save(lines())
    assert run(f"select in.csv -k 0 -o out{suffix}").indices == []
    assert Path(f"out{suffix}").exists()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+4412", "+4413"], ["+4412", "+4413"]),
        (["0x10", "5"], ["0x10", "5"]),
        (["-12345678901234567890", "5"], ["-12345678901234567890", "5"]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["1.5", ""], [1.5, None]),
        (["1.5", "NA"], ["1.5", "NA"]),
    ],
)
def test_a_column_becomes_numbers_only_if_nothing_is_lost(run, cells, expected):
    save(["w,x,y", f"{cells[0]},1,0", f"{cells[1]},0,1"])
    assert run("select in.csv -k 2 --columns x,y -o out.jsonl").indices == [0, 1]
    written = Path("out.jsonl").read_text().splitlines()
    assert [json.loads(line)["w"] for line in written] == expected


def test_times_stay_times_and_json_holds_no_nan(run):
    np.savez("in.npz", X=np.eye(1), when=np.array(["2020-01-02"], "M8[ns]"), w=[np.nan])
    assert run("select in.npz -k 1 -o out.jsonl").status == 0
    expected = {"X": [1.0], "when": "2020-01-02T00:00:00.000000000", "w": None}
    assert json.loads(Path("out.jsonl").read_text()) == expected


def test_json_text_that_looks_like_a_date_stays_as_typed(run):
    save(['{"id": null, "v": [1, 0]}', '{"id": "2020-01-01", "v": [0, 1]}'], "in.jsonl")
    assert run("select in.jsonl -k 2 --id-column id").rows[2][1] == "2020-01-01"


def test_negative_amounts_are_written_as_typed(run):
    rows = ["change,x,y", "-5%,1,0", '"-1,234.5",0,1']
    save(rows)
    assert run("select in.csv -k 2 --columns x,y -o out.csv").status == 0
    assert Path("out.csv").read_text().splitlines() == rows


def test_an_archive_takes_any_column(run):
    frame = pd.DataFrame({"file": [*IDS[:11], None], "v": X.tolist()})
    frame.to_parquet("in.parquet")
    assert run("select in.parquet -k 12 -o out.npz").status == 0
    with np.load("out.npz") as archive:
        assert archive["file"].tolist() == BEST.take([*IDS[:11], ""])
        assert np.array_equal(archive["v"], X[BEST])


def test_json_records_are_written_as_they_were(run):
    records = [json.dumps({"v": row, "more": {f"k{i}": i}}) for i, row in enumerate(X.tolist())]
    save(records, "in.jsonl")
    run("select in.jsonl -k 12 -o out.jsonl")
    assert Path("out.jsonl").read_text().splitlines() == BEST.take(records)


def test_text_never_becomes_a_formula(run):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1.5", "a\r=1"]
    pd.DataFrame({"=name": texts, "v": X[:8].tolist()}).to_parquet("in.parquet")
    result = run("select in.parquet -k 8 --id-column =name -o out.csv")
    safe = ["'=name", *(texts[i] if i > 5 else f"'{texts[i]}" for i in result.indices)]
    assert [row[1] for row in result.rows] == safe
    assert "runs them: 7; -o with .parquet, .jsonl or .npz keeps them exact" in result.err
    with open("out.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == safe


@pytest.mark.parametrize("output", ["in.csv", "./in.csv", "link.csv"])
def test_the_input_is_never_replaced(run, output):
    save(lines())
    Path("link.csv").symlink_to("in.csv")
    assert "is the input" in run(f"select in.csv -k 2 -o {output}").error
    assert Path("in.csv").read_text(encoding="utf-8").splitlines() == lines()


def test_an_interrupted_write_leaves_the_old_file(run, monkeypatch):
    def interrupt(stream, *_):
        stream.write("half")
        raise KeyboardInterrupt

    save(lines())
    Path("out.csv").write_text("old")
    monkeypatch.setattr(writing, "write_csv", interrupt)
    assert run("select in.csv -k 2 -o out.csv").status == 130
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".csv", ".parquet", ".jsonl"])
def test_a_disk_that_fills_in_the_last_write_leaves_the_old_file(run, suffix):
    resource = pytest.importorskip("resource")
    np.save("in.npy", X)
    line, out = f"select in.npy -k 12 -o out{suffix}", Path(f"out{suffix}")
    assert run(line).status == 0
    old, limits = out.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) - 8, limits[1]))
    try:
        result = run(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write out{suffix}" in result.error
    assert out.read_bytes() == old


def test_a_folder_that_cannot_be_written_is_refused_before_the_work(run, monkeypatch):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(writing.tempfile, "TemporaryFile", refuse)  # Root may write anywhere.
    assert "cannot write out.csv: Permission denied" in run("select in.csv -k 2 -o out.csv").error


@pytest.mark.parametrize(("size", "count"), [("25%", 3), ("0.5", 6), ("1%", 1), ("100%", 12)])
def test_k_may_be_a_share(run, size, count):
    np.save("in.npy", X)
    assert run(f"cover in.npy -k {size}").indices == list(dg.cover(X, count))


def test_warm_up_calls_the_library(run, monkeypatch):
    calls = []
    monkeypatch.setattr(dg, "warm_up", lambda: calls.append(1))
    assert (run("warm-up").status, calls) == (0, [1])


def test_a_small_job_imports_only_what_it_needs(tmp_path):
    np.save(tmp_path / "in.npy", X)
    save(lines(), tmp_path / "in.csv")
    for name, needless in ("in.npy", "pyarrow"), ("in.csv", "pandas.core"):
        line = [sys.executable, "-X", "importtime", "-m", "dpp_greedy", "select", tmp_path / name]
        settings = os.environ | {"DPP_GREEDY_ENGINE": "array"}
        log = subprocess.run([*line, "-k3"], env=settings, capture_output=True, check=True).stderr
        imported = {row.split("|")[-1].strip() for row in log.decode().splitlines()}
        assert "numpy" in imported
        assert not imported & {needless, "numba", "scipy", "matplotlib", "sklearn"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "-k"),
        ("-k -1", "-k must be at least 0"),
        ("-k 2.5", "invalid int"),
        ("-k 2 --kernel round", "invalid choice"),
        ("-k 120%", "write 100 or 10%"),
        ("-k 2 --given nowhere.csv", "a file of them"),
        ("-k 2 --drop-columns z*", "no column named 'z*'"),
        ("-k 2 -o out.csv --checkpoint ./out.csv", "the same file"),
        ("-k 2 --kernel cosine --length-scale 2", "length_scale applies to"),
        ("-k 2 --columns a,z", "no column named 'z'; the columns are name, a, b, c, d"),
        ("-k 2 --columns a,A", "twice"),
        ("-k 2 --columns a,name", "column 'name'"),
        ("-k 2 --group-column name", "--group-column needs --max-per-group"),
        ("-k 2 --model m", "--model needs --text-column"),
        ("-k 2 --device cuda", "needs a GPU"),
        ("-k 2 -o out.xlsx", "must end in one of"),
        ("-k 2 -o nowhere/out.csv", "folder that exists"),
    ],
)
def test_a_bad_option_is_one_line(run, arguments, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    save(lines())
    assert cause in run(f"select in.csv {arguments}").error


def test_text_is_embedded_by_the_named_model(run, monkeypatch):
    save(lines())
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "dpp-greedy[text]" in run("select in.csv -k 12 --text-column name").error
    encoder = SimpleNamespace(encode=lambda texts, **_: X[[IDS.index(text) for text in texts]])
    library = SimpleNamespace(SentenceTransformer={"mine": encoder}.get)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    assert run("select in.csv -k 12 --text-column name --model mine").indices == list(BEST)
    sentences = [f"Line {i}{', and more' * (i % 3)}" for i in range(12)]
    encoder.encode = lambda texts, **_: X[[sentences.index(text) for text in texts]]
    save(["id,text", "0,", *(f'{i + 1},"{text}"' for i, text in enumerate(sentences))])
    line = "select in.csv -k 12 --text-column text --model mine"
    assert "row 0 (from 0), column 'text'" in run(line).error
    assert run(f"{line} --missing skip").indices == list(BEST.indices + 1)
    save(sentences, "in.txt")
    assert run("select in.txt -k 12 --text-column text --model mine").indices == list(BEST)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("A.npy", np.save),
        ("A.npz", np.savez),
        ("A.npz", lambda path, A: sparse.save_npz(path, sparse.csc_array(A))),
        ("A.mtx", lambda path, A: io.mmwrite(path, sparse.coo_array(A), symmetry="symmetric")),
    ],
)
def test_logdet_reads_each_format(run, name, write):
    write(name, X.T @ X)
    assert float(run(f"logdet {name}").out) == pytest.approx(np.linalg.slogdet(X.T @ X)[1])


def test_logdet_names_a_missing_gpu_before_it_reads(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "needs a GPU" in run("logdet B.npy --device cuda").error


def test_logdet_names_a_bad_matrix(run):
    np.save("A.npy", [[1.0, 2.0], [2.0, 1.0]])
    assert "indefinite" in run("logdet A.npy").error
    assert "there is no file B.npy" in run("logdet B.npy").error
