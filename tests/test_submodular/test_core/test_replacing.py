import numpy as np
import pytest

from submodular.core.replacing import replacing


def test_a_disk_that_fills_on_the_last_byte_leaves_the_old_file(tmp_path):
    resource, path = pytest.importorskip("resource"), tmp_path / "picks.npy"
    with replacing(path) as file:
        np.save(file, np.zeros(100))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size - 1, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*picks\.npy"), replacing(path) as file:
            np.save(file, np.ones(100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert np.load(path).tolist() == [0] * 100
    assert list(tmp_path.iterdir()) == [path]
