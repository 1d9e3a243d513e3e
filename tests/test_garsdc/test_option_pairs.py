"""Any two options together both take effect."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import garsdc
import submodular as sm
from garsdc.attacks import METHODS
from tests.test_garsdc.detectors import BrightnessDetector, TemplateDetector, random_image
from tests.test_submodular.test_optimisers.test_option_pairs import CountingExecutor

IMAGE, BOXES = random_image(32, 48), [[4, 4, 20, 20]]
UPWARDS = np.ones((32, 48, 3))
SHARED = {"epsilon": 2 / 255, "score_threshold": 0.3, "fitness": lambda *_: 7.0, "progress": True}


def pairs(options):
    return [dict(pair) for pair in itertools.combinations(options.items(), 2)]


def attack(**options):
    detector = TemplateDetector(IMAGE, BOXES, [1], margin=30)
    return garsdc.attack(detector, IMAGE, BOXES, [1], **options), detector.seen


@pytest.mark.parametrize("method", METHODS)
def test_attack(method, capsys):
    unseeded = {"max_queries": 3, "method": method}
    for pair in pairs(SHARED | {"max_queries": 5, "init": UPWARDS, "rng": 1}):
        thresholds, options = [], unseeded | {"rng": 0} | pair
        if "score_threshold" in pair and "fitness" not in pair:
            options["fitness"] = lambda found, _, log=thresholds: (
                log.append(found.score_threshold) or 0.0
            )
        result, seen = attack(**options)
        assert result.queries == len(seen) == options["max_queries"]
        assert abs(result.perturbation).max() == pytest.approx(pair.get("epsilon", 12 / 255), 1e-4)
        assert (seen[0] >= IMAGE).all() == ("init" in pair)
        assert (result.history == 7).all() == ("fitness" in pair)
        assert set(thresholds) <= {0.3}
        assert bool(capsys.readouterr().err) == ("progress" in pair)
        again = attack(**options | {"rng": 0, "progress": False})[1]
        assert np.array_equal(seen, again) == ("rng" not in pair)


class RecordingDetector(BrightnessDetector):
    def __init__(self):
        super().__init__()
        self.seen, self.widest = [], 1

    def __call__(self, image):
        self.seen.append(image.copy())
        return super().__call__(image)

    def batch(self, images):
        self.widest = max(self.widest, len(images))
        return [self(image) for image in images]


def test_evaluate(coco, capsys):
    dataset, scored, started = garsdc.CocoDataset(coco.parent, coco), [], []
    clean = dataset.samples[0].read()
    options = SHARED | {
        "score_threshold": 0.6,
        "fitness": lambda *_: scored.append(1) or 0.0,
        "max_queries": 3,
        "priors": [lambda *_, epsilon, rng: started.append(epsilon) or UPWARDS],
        "batch_size": 2,
    }
    for pair in pairs(options):
        detector, scored[:], started[:] = RecordingDetector(), [], []
        report = garsdc.evaluate(detector, dataset, **{"max_queries": 2} | pair)
        change = detector.seen[0] - clean
        assert abs(change).max() == pytest.approx(pair.get("epsilon", 12 / 255), 1e-4)
        assert report.clean.found == (3 if "score_threshold" in pair else 6)
        assert report.queries == 3 * pair.get("max_queries", 2) + 1
        assert bool(scored) == ("fitness" in pair)
        assert started == [pair.get("epsilon", 0.05)] * 3 * ("priors" in pair)
        assert (change > 0).all() == ("priors" in pair)
        assert detector.widest == pair.get("batch_size", 1)
        assert bool(capsys.readouterr().err) == ("progress" in pair)
    assert pickle.loads(pickle.dumps(report)).clean == report.clean


def test_select_subset(capsys):
    f = sm.SetFunction(lambda indices: np.sqrt(indices.sum()), 6, monotone=True)
    options = {"parts": 2, "max_evaluations": 70, "measure_ratios": True, "progress": True}
    for pair in pairs(options | {"executor": None}):
        executor = CountingExecutor()
        pair |= {"executor": executor} if "executor" in pair else {}
        result = garsdc.select_subset(f, 2, rng=0, **pair)
        assert len(result.parts) == pair.get("parts", 4)
        assert (result.evaluations <= 70) == ("max_evaluations" in pair)
        assert (result.guarantee is not None) == ("measure_ratios" in pair)
        assert (executor.tasks > 0) == ("executor" in pair)
        assert bool(capsys.readouterr().err) == ("progress" in pair)
    with pytest.raises(ValueError, match="measure_ratios does not apply"):
        garsdc.select_subset(sm.SetFunction(len, 6, exact_size=True), 2, measure_ratios=True)


def test_attacks_from_many_threads_agree_and_pickle():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: attack(max_queries=20, rng=0)[0], range(8)))
    assert len({pickle.loads(pickle.dumps(one)).image.tobytes() for one in results}) == 1


def test_an_image_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("submodular.core.memory.available_memory", lambda: 10**7)
    with pytest.raises(MemoryError, match=r"1000 x 800 image needs 0\.1 GB"):
        garsdc.attack(print, np.zeros((800, 1000, 3), np.uint8), BOXES, [1])
