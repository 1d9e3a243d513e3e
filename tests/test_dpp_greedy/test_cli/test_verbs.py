"""What `cover`, `spread` and `deduplicate` add to the command."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import dpp_greedy as dg

RNG, N = np.random.default_rng(0), 60
X = RNG.normal(size=(N, 32))
FRAME = pd.DataFrame(
    {
        "name": [f"n{i}" for i in range(N)],
        "metres": RNG.uniform(0, 9000, N).round(1),
        "share": RNG.random(N).round(3),
        "g": ["a"] * 50 + ["b"] * 6 + ["c"] * 4,
        "w": RNG.integers(1, 9, N),
    }
)
NUMBERS = FRAME[["metres", "share"]].to_numpy()


def farthest_first(points, k):
    picks = [cdist(points, [points.mean(axis=0)]).argmax()]
    while len(picks) < k:
        picks.append(cdist(points, points[picks]).min(axis=1).argmax())
    return picks


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy"])
def test_each_row_is_assigned_its_nearest_pick(run, suffix):
    frame = FRAME[["name", "metres", "share"]].copy()
    frame.loc[2, "share"] = np.nan
    frame.to_csv("in.csv", index=False)
    line = f"cover in.csv -k 10% --length-scale 900 --missing skip --assignments out{suffix}"
    picks = np.array(run(line).indices)
    expected = picks[cdist(NUMBERS, NUMBERS[picks]).argmin(axis=1)]
    expected[2] = -1
    if suffix == ".npy":
        assert np.array_equal(np.load("out.npy"), expected)
    else:
        written = getattr(pd, f"read_{suffix[1:]}")(f"out{suffix}")
        assert written.to_dict("list") == {"index": list(range(N)), "assignment": list(expected)}


def test_assignments_carry_both_ids(run):
    FRAME.to_csv("in.csv", index=False)
    assert run("cover in.csv -k 4 --id-column name --assignments out.csv").status == 0
    written = pd.read_csv("out.csv")
    assert written["name"].tolist() == FRAME["name"].tolist()
    assert written["assignment_name"].tolist() == [f"n{i}" for i in written["assignment"]]


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("cover --shares equal", [3, 3, 3]),
        ("cover --min-per-group 3", [3, 3, 3]),
        ("select --min-per-group 3", [3, 3, 3]),
        ("spread --min-per-group 3", [3, 3, 3]),
        ("spread --max-per-group 1", [1, 1, 1]),
    ],
)
def test_groups_get_their_due(run, line, counts):
    FRAME.to_csv("in.csv", index=False)
    picks = run(f"{line} in.csv -k 9 --group-column g").indices
    assert FRAME["g"][picks].value_counts().tolist() == counts


def test_a_weight_counts_as_copies(run):
    FRAME.to_csv("in.csv", index=False)
    rows = np.arange(N).repeat(FRAME["w"])
    expected = rows[dg.cover(NUMBERS[rows], 5, length_scale=900)].tolist()
    assert run("cover in.csv -k 5 --length-scale 900 --weight-column w").indices == expected


@pytest.mark.parametrize("kernel", ["auto", "rbf"])
def test_targets_are_read_as_the_file_is(run, kernel):
    FRAME.drop(columns="w").to_csv("in.csv", index=False)
    FRAME.iloc[[57, 3, 20], ::-1].to_parquet("targets.parquet")
    line = (
        f"cover in.csv -k 3 --refine --kernel {kernel} --targets targets.parquet --weight-column w"
    )
    assert sorted(run(f"{line} --assignments out.npy").indices) == [3, 20, 57]
    assert np.load("out.npy").tolist() == [57, 3, 20]
    FRAME[["metres", "g"]].to_csv("few.csv")
    assert (
        "few.csv: there is no column named 'share'"
        in run("cover in.csv -k 3 --targets few.csv").error
    )


def test_target_vectors_may_have_any_name(run):
    pd.DataFrame({"embedding": X.tolist()}).to_parquet("in.parquet")
    np.save("targets.npy", X[[9, 4]] + 0.01)
    assert sorted(run("cover in.parquet -k 2 --targets targets.npy").indices) == [4, 9]


def test_spread_scales_a_table_unless_a_metric_or_a_distance_is_stated(run):
    FRAME[["metres", "share"]].to_csv("in.csv", index=False)
    assert run("spread in.csv -k 6").indices == farthest_first(NUMBERS / NUMBERS.std(axis=0), 6)
    assert run("spread in.csv -k 6 --metric euclidean").indices == farthest_first(NUMBERS, 6)
    picks = run("spread in.csv --min-distance 1000").indices
    assert picks == farthest_first(NUMBERS, len(picks))
    assert cdist(NUMBERS, NUMBERS[picks]).min(axis=1).max() < 1000


def test_spread_measures_in_length_scales(run):
    FRAME.drop(columns="w").to_csv("in.csv", index=False)
    result, points = run("spread in.csv -k 6 --length-scale 900,0.01"), NUMBERS / [900, 0.01]
    assert result.indices == farthest_first(points, 6)
    assert result.gains[1] == pytest.approx(cdist(points, points[result.indices[:1]]).max())
    assert dg.spread(NUMBERS, 6, length_scale=4).value == dg.spread(NUMBERS / 4, 6).value
    assert "applies to" in run("spread in.csv -k 6 --length-scale 2 --metric cosine").error


def test_spread_takes_fingerprints(run):
    np.save("in.npy", X > 0.5)
    expected = dg.spread(X > 0.5, 6, metric="tanimoto")
    assert run("spread in.npy -k 6 --metric tanimoto").indices == list(expected)


def test_deduplicate_keeps_the_first_or_the_best_copy(run):
    vectors = np.vstack([X[:5], X[[1, 3]] + 0.01])
    pd.DataFrame({"v": vectors.tolist(), "q": [1, 1, 1, 1, 1, 2, 0.5]}).to_parquet("in.parquet")
    assert run("deduplicate in.parquet --assignments out.npy").indices == [0, 1, 2, 3, 4]
    assert np.load("out.npy").tolist() == [0, 1, 2, 3, 4, 1, 3]
    assert sorted(run("deduplicate in.parquet --quality-column q").indices) == [0, 2, 3, 4, 5]
    assert len(run("deduplicate in.parquet --threshold 0.999999").indices) == 7


def test_deduplicate_never_judges_a_mixed_table_by_one_columns_direction(run):
    frame = pd.concat([FRAME, FRAME[:2], FRAME[2:3].assign(g="c")]).drop(columns="name")
    frame.to_csv("in.csv", index=False)
    assert "--min-distance" in run("deduplicate in.csv").error
    assert run("deduplicate in.csv --min-distance 1e-9").indices == [*range(N), N + 2]
