"""Frames, Parquet files and the command's text files all go through one reading of a table."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets

import dpp_greedy as dg
from dpp_greedy.files import read_beside, read_table
from tests.test_dpp_greedy.test_cli.samples import save

RNG, N = np.random.default_rng(0), 120
EMBEDDINGS = RNG.normal(size=(N, 32)) / 32**0.5
COLUMNS = ["price", "rooms", "heating", "garden"]


def houses():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "id": rng.permutation(N) + 5000,
            "price": rng.lognormal(12, 0.4, N).round(2),
            "rooms": rng.integers(1, 7, N).astype(float),
            "heating": rng.choice(["gas", "oil", "wood"], N, p=[0.6, 0.2, 0.2]),
            "garden": rng.random(N) < 0.5,
            "label": rng.integers(0, 3, N),
        }
    )
    frame.loc[[4, 9], "rooms"] = np.nan
    frame.loc[7, "heating"] = None
    return frame


def embedded():
    return pd.DataFrame(EMBEDDINGS).add_prefix("e")


def test_the_matrix_is_the_filled_and_encoded_columns():
    frame = houses()
    result = dg.table_features(frame, scale=False)
    rooms = frame["rooms"].fillna(frame["rooms"].median())
    heating = pd.get_dummies(frame["heating"].fillna("gas"))
    expected = np.column_stack([frame["price"], rooms, heating, frame["garden"]]).astype(float)
    assert np.array_equal(result.matrix, expected)
    assert result.note == (
        "using columns: price, rooms, heating, garden; left out: id, label; "
        "encoded categories: heating; empty cells filled (3): rooms, heating"
    )
    assert pickle.loads(pickle.dumps(result)).note == result.note


def test_a_label_is_the_same_however_it_is_typed():
    spellings = ["Zürich", "ZÜRICH ", "Zu\u0308rich.", "St Gallen", "st  gallen", "Ｓｔ Gallen"]
    assert dg.table_features(pd.DataFrame({"town": spellings})).matrix.T.tolist() == [
        [1] * 3 + [0] * 3
    ]


def test_other_rows_are_read_in_the_first_tables_columns():
    frame = houses()
    rows = frame.iloc[[4, 7], ::-1].rename(columns=str.upper)
    assert np.array_equal(read_beside(frame, rows), read_table(frame)[[4, 7]])
    with pytest.raises(ValueError, match="no column named 'price'"):
        read_beside(frame, rows.drop(columns="PRICE"))


def test_no_column_decides_through_its_units():
    matrix, columns = dg.table_features(houses())
    assert columns == COLUMNS
    assert matrix[:, :2].std(axis=0) == pytest.approx(1, rel=0.05)
    assert set(matrix[:, 2:].ravel()) == {0, 1}
    in_millions = houses().eval("price = price / 1e6")
    assert dg.table_features(in_millions).matrix == pytest.approx(matrix)


@pytest.mark.parametrize("verb", ["select", "cover"])
def test_every_container_gives_the_same_picks(verb, run):
    frame, choose = houses(), getattr(dg, verb)
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    expected = list(choose(dg.table_features(frame).matrix, 8))
    for form in frame, pl.from_pandas(frame), pa.table(frame), "in.parquet":
        assert list(choose(form, 8)) == expected
    assert list(choose(frame.astype({"heating": "category", "rooms": "Int64"}), 8)) == expected
    for name in "in.csv", "in.parquet":
        assert run(f"{verb} {name} -k 8").indices == expected


@pytest.mark.parametrize("most", [2**25, 0])
def test_shards_that_are_sorted_by_a_category_give_the_frames_features(most, tmp_path, monkeypatch):
    monkeypatch.setattr("dpp_greedy.files.sources.features._MOST_LOADED_VALUES", most)
    frame = pd.DataFrame({"a": RNG.random(2400), "town": ["p"] * 1200 + ["q", "r"] * 600})
    frame.loc[2000, "a"] = np.nan
    for first in 0, 1200:
        frame[first : first + 1200].to_parquet(tmp_path / f"{first}.parquet")
    for columns in None, ["a", "town"]:
        assert np.array_equal(dg.table_features(tmp_path, columns)[0], dg.table_features(frame)[0])


def test_a_second_page_of_a_table_follows_the_first():
    first = dg.select(houses(), 8)
    rest = dg.select(houses(), 4, given=first.indices[:4], length_scale=first.length_scale)
    assert list(rest) == list(first)[4:]


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "diabetes", "iris"])
def test_real_tables_are_covered_better_than_by_chance(name):
    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    Z = (bunch.data / bunch.data.std()).to_numpy()
    chance = [cdist(Z, Z[RNG.choice(len(Z), 10, replace=False)]).min(1).mean() for _ in range(30)]
    assert "target" not in dg.table_features(bunch.frame).columns
    assert cdist(Z, Z[dg.cover(bunch.frame, 10)]).min(1).mean() < 0.9 * np.mean(chance)


def test_embedding_columns_are_not_drowned_by_one_other(run):
    frame = embedded().assign(length=RNG.integers(30_000, 70_000, N) // 100 * 100)
    spreads = dg.table_features(frame).matrix.var(axis=0)
    assert spreads[-1] < spreads.sum() / 20
    assert list(dg.cover(dg.table_features(frame).matrix, 5)) == list(dg.cover(frame, 5))
    frame.to_csv("in.csv", index=False)
    for option in "--columns E*", "--drop-columns length":
        assert run(f"cover in.csv -k 5 {option}").indices == list(dg.cover(EMBEDDINGS, 5))


def test_embeddings_stay_as_they_are_and_are_never_filled():
    frame = embedded().assign(source=["a", "b"] * 60, text=[f"note {i}" for i in range(N)])
    assert np.array_equal(dg.table_features(frame).matrix, EMBEDDINGS)
    assert list(dg.select(frame, 5)) == list(dg.select(EMBEDDINGS, 5, kernel="cosine"))
    frame.loc[7, "e3"] = np.nan
    with pytest.raises(ValueError, match=r"row 7 .*'e3'.*missing='skip'"):
        dg.select(frame, 5)
    assert 7 not in dg.table_features(frame, missing="skip").rows


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("Type", np.arange(N) % 6 + 1, False),
        ("true_label", np.arange(N) % 2, False),
        ("class", ["a", "b"] * 60, False),
        ("y", np.arange(N) % 3, False),
        ("y", RNG.random(N), True),
        ("type", ["a", "b"] * 60, True),
        ("band", pd.cut(EMBEDDINGS[:, 2], 3), True),
        ("shop", ["1", "2", "3"] * 40, False),
        ("y", np.arange(N) % 40, True),
        ("sales_target", np.arange(N) % 40, True),
        ("index", np.arange(N) % 12, True),
        ("cylinders", np.arange(N) % 4, True),
        ("key", RNG.random(N), True),
        ("index", RNG.random(N), True),
        ("index", np.arange(N) % 60, False),
        ("year", np.arange(N) + 1700, True),
        ("rare", np.where(np.arange(N) % 4, np.nan, 0.5), False),
    ],
)
def test_classes_and_ids_are_told_from_measurements(name, values, is_feature, tmp_path):
    frame = pd.DataFrame({"a": EMBEDDINGS[:, 0], "b": EMBEDDINGS[:, 1], name: values})
    assert (name in dg.table_features(frame).columns) == is_feature
    if name not in ("rare", "band", "shop"):
        frame.to_parquet(path := tmp_path / "in.parquet")
        assert list(dg.select(path, 5)) == list(dg.select(frame, 5))
        assert (list(dg.select(frame, 5)) != list(dg.select(frame[["a", "b"]], 5))) == is_feature


@pytest.mark.parametrize("names", [["t", "y"], ["pixel_x", "y", "t"]])
def test_a_coordinate_named_y_is_no_class(names):
    grid = RNG.integers(0, 9, (N, len(names)))
    assert list(dg.select(pd.DataFrame(grid, columns=names), 5)) == list(dg.select(grid, 5))


def test_a_frame_that_was_filtered_by_a_category_needs_no_option():
    frame = houses().assign(country="NZ")
    assert list(dg.cover(frame, 5)) == list(dg.cover(houses(), 5))
    frame.loc[:9, "country"] = None  # Now it tells rows apart.
    with pytest.raises(ValueError, match="'country'"):
        dg.cover(frame, 5)


def test_a_labelled_square_matrix_is_no_table():
    names = ["id", "label", "b", "c"]
    frame = pd.DataFrame(np.diag([1.0, 4, 2, 3]), names, names)
    assert list(dg.select(frame, 2, kernel="precomputed")) == [1, 3]
    frame.iloc[2, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        dg.select(frame, 2, kernel="precomputed")


def test_places_across_the_date_line_are_neighbours():
    lon = np.linspace(170, 190, N)
    frame = pd.DataFrame({"lat": RNG.uniform(-20, -10, N), "lon": (lon + 180) % 360 - 180})
    assert dg.table_features(frame, scale=False).matrix[:, 1] == pytest.approx(lon)


def test_rows_with_empty_cells_can_be_skipped_or_refused(run):
    frame = houses().assign(q=np.linspace(1, 2, N))
    frame.to_csv("in.csv", index=False)
    whole = frame.dropna()
    assert dg.table_features(frame, missing="skip").rows.tolist() == whole.index.tolist()
    expected = dg.select(whole[COLUMNS], 6, quality=whole["q"], given=[17], exclude=[8])
    result = run(
        "select in.csv -k 6 --missing skip --quality-column q --given 20 --exclude 4,11 "
        "--id-column id -o out.csv"
    )
    assert result.indices == expected.labels(whole).tolist()
    assert [int(row[1]) for row in result.rows[1:]] == expected.take(whole["id"]).tolist()
    assert pd.read_csv("out.csv")["id"].tolist() == expected.take(whole["id"]).tolist()
    assert "skipped for an empty cell: 3" in result.err
    assert "row 4, which is skipped" in run("select in.csv -k 6 --missing skip --given 4").error
    assert "row 4 (from 0), column 'rooms'" in run("select in.csv -k 6 --missing error").error


@pytest.mark.parametrize("suffix", [".npy", ".csv", ".parquet"])
def test_rows_without_a_vector_can_be_skipped(run, suffix):
    frame = pd.DataFrame({"id": range(N), "v": [None, *EMBEDDINGS[1:].tolist()]})
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    np.save("in.npy", np.vstack([np.full(32, np.nan), EMBEDDINGS[1:]]))
    assert "row 0" in run(f"select in{suffix} -k 4").error
    expected = dg.select(EMBEDDINGS[1:], 4).indices + 1
    assert run(f"select in{suffix} -k 4 --missing skip").indices == expected.tolist()


def test_the_command_scales_for_a_distance_unless_a_length_is_stated(run):
    frame = houses().dropna()
    frame.to_csv("in.csv", index=False)
    scaled, numbers = dg.table_features(frame).matrix, frame[["price", "rooms"]].to_numpy()
    for line, X, options in [
        ("--kernel matern32", scaled, {"kernel": "matern32"}),
        ("--length-scale 9000", numbers, {"kernel": "rbf", "length_scale": 9000}),
        ("--length-scale 9000,2", numbers / [9000, 2], {"kernel": "rbf", "length_scale": 1}),
        ("--kernel cosine", numbers, {"kernel": "cosine"}),
    ]:
        assert run(f"select in.csv -k 6 {line}").indices == list(dg.select(X, 6, **options))


@pytest.mark.parametrize("kernel", ["auto", "rbf"])
def test_the_printed_length_scale_gives_the_next_page(run, kernel):
    houses()[["price", "rooms"]].to_csv("in.csv", index=False)
    first = run(f"select in.csv -k 6 --kernel {kernel}")
    with open("first.csv", "w") as file:
        file.writelines(first.out.splitlines(keepends=True)[:4])
    lengths = first.err.split("length scale ")[1].split()[0]
    second = run(f"select in.csv -k 3 --given first.csv --length-scale {lengths}")
    assert second.indices == first.indices[3:]


def test_haversine_finds_the_latitude_and_the_longitude(run):
    places = RNG.uniform([-80, -180], [80, 180], (N, 2))
    houses().assign(lng=places[:, 1], Latitude=places[:, 0]).to_csv("in.csv", index=False)
    expected = list(dg.select(places, 6, metric="haversine"))
    for columns in "", "--columns lng,Latitude":
        assert run(f"select in.csv -k 6 --metric haversine {columns}").indices == expected


@pytest.mark.parametrize("verb", ["select", "cover", "spread"])
def test_a_frame_may_have_its_longitude_first(verb):
    places = RNG.uniform([40, -80], [85, 80], (N, 2))
    frame = houses().assign(lon=places[:, 1], lat=places[:, 0])
    choose = partial(getattr(dg, verb), k=6, metric="haversine")
    assert list(choose(frame)) == list(choose(frame[["lon", "lat"]])) == list(choose(places))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (houses().assign(street=[f"{i} High St" for i in range(N)]), "'street'.*table_features"),
        (houses().assign(sold=pd.Timestamp("2020")), "'sold'.*table_features"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, None]}), "'b' is too empty to fill, from row 1"),
        (houses().assign(price=np.inf), "row 0 .*'price'"),
        (["a b", "c d"], "embed them"),
        ("houses.csv", "read_csv"),
    ],
)
def test_what_cannot_be_a_feature_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        dg.cover(X, 1)


@pytest.mark.parametrize(
    ("option", "picks", "digest", "checksum"),
    [
        (
            "",
            [0, 5, 4, 2, 3],
            "13677d9f0cede189abbf8a1d94081b8c05e40bee9ff46a1c397f0dad327e864c",
            "9997c2001dcb907c45d53456d6b10516ba50d54e8dbdf716b9e4682ee2a07f31",
        ),
        (
            "--kernel rbf",
            [0, 2, 7, 4, 5],
            "52cdc2db40fee02f5127f0535dd84ff1abda82764ed1f21eb5b68793d4ee351f",
            "9fbacba5b55ae327d4759c2578a410faa5a3d86d7a4780f751fd635cf1ab6105",
        ),
    ],
)
def test_a_checkpoint_of_a_table_from_the_first_release_resumes(
    run, option, picks, digest, checksum
):
    """That release took the label, left out the key and the town, and scaled nothing."""
    save(
        [
            "price,area,key,town,label",
            "210000,80,0.5,a,0",
            "125000,45,0.1,b,1",
            "480000,150,0.9,a,2",
            "99000,60,0.3,b,0",
            "305000,70,0.7,a,1",
            "150000,120,0.2,b,2",
            "275000,95,0.8,a,0",
            "88000,30,0.6,b,1",
        ]
    )
    saved = {
        "format": "dpp-greedy checkpoint",
        "version": 1,
        "options": digest,
        "checksum": checksum,
        "data": "edcde53e52256228aa9d1879b8c0382f78605d37249bdb7667a678d883d002d7",
        "picks": {"by_gain": picks, "by_cost": []},
    }
    save([json.dumps(saved)], "saved")
    assert run(f"select in.csv -k 5 {option}").indices != picks
    for _ in range(2):
        assert run(f"select in.csv -k 5 {option} --checkpoint saved").indices == picks
