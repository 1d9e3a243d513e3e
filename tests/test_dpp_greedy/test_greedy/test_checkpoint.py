import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from dpp_greedy.greedy.in_memory import InMemory
from tests.test_dpp_greedy.exactness import clustered

pytestmark = pytest.mark.usefixtures("by_sweeps")  # Small inputs would take a single round.
X = np.tile(clustered(0, 1500, 6), (2, 1))
BUDGET = {"costs": 1 + np.arange(3000) % 3, "budget": 150, "given": [4]}
VERSION_1 = {
    "format": "dpp-greedy checkpoint",
    "version": 1,
    "data": "15e1424b57570b89b387ef7a5401c8ef83d494d11801ab6688661b98a74965ef",
    "options": "75ab6b6cad4c16becc0da68e39d8a4118feea5df36728f715ba4ad835602f02a",
    "picks": {"by_gain": [2], "by_cost": []},
    "checksum": "7930681060dae1738758479227c51fb161457d914fc032b8813ff1e1b7483cd3",
}


@pytest.mark.parametrize(
    "options", [{"kernel": "cosine"}, {}, BUDGET], ids=["cosine", "rbf", "budget"]
)
def test_a_run_stopped_again_and_again_ends_with_the_same_picks(options, tmp_path, monkeypatch):
    expected = dg.select(X, 300, **options)
    path, sweep, sweeps = tmp_path / "run.json", InMemory.sweep, []

    def stop_at_every_fourth(self):
        sweeps.append(self.made)
        if len(sweeps) % 4 == 0:
            raise KeyboardInterrupt
        return sweep(self)

    monkeypatch.setattr(InMemory, "sweep", stop_at_every_fourth)
    for _ in range(200):
        try:
            result = dg.select(X, 300, checkpoint=path, **options)
            break
        except KeyboardInterrupt:
            continue
    assert len(sweeps) > 8
    assert result.indices.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(result.gains, expected.gains, atol=1e-10)
    assert list(tmp_path.iterdir()) == [path]


def test_a_crash_while_saving_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    path, saves = tmp_path / "run.json", []

    def fail_third(_):
        saves.append(1)
        if len(saves) == 3:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail_third)
    with pytest.raises(OSError, match=r"run\.json: No space"):
        dg.select(X, 100, checkpoint=path)
    assert json.loads(path.read_text())["picks"]["by_gain"]
    assert dg.select(X, 100, checkpoint=path).indices.tolist() == dg.select(X, 100).indices.tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": X[:40] + (np.arange(40) == 39)[:, None]}, "other data"),
        ({"k": 6}, "other options"),
        ({"kernel": "linear"}, "other options"),
        ({"quality": np.arange(40)}, "other options"),
        ({"exclude": [1]}, "other options"),
    ],
)
def test_a_checkpoint_of_another_job_is_refused(form, change, message, tmp_path):
    job = {"X": X[:40], "k": 5, "checkpoint": tmp_path / "run.json"}
    dg.select(**job | {"X": form(job["X"])})
    job |= change
    with pytest.raises(ValueError, match=rf"run\.json was made with {message}"):
        dg.select(**job | {"X": form(job["X"])})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-9], "damaged"),
        (lambda text: text.replace('"by_gain": [0', '"by_gain": [1'), "damaged"),
        (lambda text: "my notes", "some other file"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "format version 3"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_and_kept(damage, message, tmp_path):
    path = tmp_path / "run.json"
    dg.select(X[:40], 5, checkpoint=path)
    path.write_text(text := damage(path.read_text()))
    with pytest.raises(ValueError, match=rf"run\.json .*{message}"):
        dg.select(X[:40], 5, checkpoint=path)
    assert path.read_text() == text


def test_a_stored_checkpoint_of_version_1_still_resumes(tmp_path):
    """The file holds a pick that greedy would not make, so only resuming gives this result."""
    path = tmp_path / "run.json"
    path.write_text(json.dumps(VERSION_1))
    assert dg.select(np.eye(4), 3, checkpoint=path).indices.tolist() == [2, 0, 1]


# Release 0.1 wrote these files after three picks, and went on from them to the stored picks.
RELEASED = json.loads(Path(__file__).with_name("released_checkpoints.json").read_text())
ITEMS = np.arange(200)
RELEASED_OPTIONS = {
    "default": {},
    "rbf": {"kernel": "rbf"},
    "ties": {"kernel": "rbf", "length_scale": 2},
    "limits": {"quality": 1 + ITEMS % 3, "groups": ITEMS % 5, "max_per_group": 3, "given": [9]}
    | {"costs": [0.5] * 200, "budget": 5},
}


@pytest.mark.parametrize("job", RELEASED)
def test_a_released_checkpoint_goes_on_under_its_old_defaults(job, engine, tmp_path):
    points, path = np.column_stack([ITEMS * 37 % 101, ITEMS * 59 % 103]) + 1.0, tmp_path / "old"
    path.write_text(json.dumps(RELEASED[job]["file"]))
    options, old_picks = RELEASED_OPTIONS[job], RELEASED[job]["picks"]
    assert list(dg.select(points, 12, checkpoint=path, **options)) == old_picks
    assert json.loads(path.read_text())["version"] == 1
    assert list(dg.select(points, 12, **options)) != old_picks
