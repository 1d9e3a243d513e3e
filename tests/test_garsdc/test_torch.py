"""Adapters and priors on real models. `make test-detectors` runs them; elsewhere they skip."""

import json

import numpy as np
import pytest

import garsdc
from garsdc import cli
from garsdc.pixels import to_levels
from tests.test_garsdc.detectors import random_image

torch = pytest.importorskip(
    "torch", reason="run `make test-detectors` for the tests that need torch"
)
DETR = "facebook/detr-resnet-50"
SIZE = 224
BOX = [[8, 8, 24, 24]]


class Lamp(torch.nn.Module):
    """A torchvision-style detector whose one score is its box's brightness."""

    def forward(self, images):
        fixed = {"boxes": torch.tensor(BOX).float(), "labels": torch.tensor([1])}
        return [fixed | {"scores": image[:, 8:24, 8:24].mean()[None]} for image in images]


@pytest.fixture(scope="module")
def detr():
    return garsdc.HuggingFaceDetector(DETR, size=SIZE)


@pytest.fixture(scope="module")
def cats(real_data):
    dataset = garsdc.CocoDataset(real_data / "photos", real_data / "photos" / "instances.json")
    return next(sample for sample in dataset.samples if "cat" in sample.names)


def test_the_adapter_answers_as_the_transformers_pipeline_does(detr):
    import PIL.Image
    import transformers

    image = random_image(90, 120)
    size = {"shortest_edge": SIZE, "longest_edge": 1333}
    processor = transformers.AutoImageProcessor.from_pretrained(DETR, size=size)
    pipeline = transformers.pipeline("object-detection", detr.model, image_processor=processor)
    expected = pipeline(PIL.Image.fromarray(to_levels(image)), threshold=0.0)
    output = detr(image)
    assert output.scores == pytest.approx([one["score"] for one in expected], abs=1e-4)
    assert np.allclose(output.boxes, [list(one["box"].values()) for one in expected], atol=1.01)
    assert [detr.class_names[label] for label in output.labels] == [x["label"] for x in expected]


def test_a_batch_of_mixed_sizes_answers_as_single_calls_do(detr):
    images = [random_image(60, 80, 0), random_image(80, 60, 1), random_image(60, 80, 2)]
    for image, output in zip(images, detr.batch(images), strict=True):
        assert output.scores == pytest.approx(detr(image).scores, abs=1e-3)


def test_a_real_torchvision_model():
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    image = random_image(60, 80)
    output = garsdc.TorchvisionDetector(model)(image)
    with torch.no_grad():
        expected = model([torch.from_numpy(image).permute(2, 0, 1)])[0]
    assert len(output.scores) > 0
    assert output.scores == pytest.approx(expected["scores"].numpy(), abs=1e-5)


def test_unusable_models_and_devices_are_named():
    with pytest.raises(RuntimeError, match="device='cuda:99' is not available"):
        garsdc.TorchvisionDetector(Lamp(), device="cuda:99")
    with pytest.raises(TypeError, match='must return "boxes"'):
        garsdc.TorchvisionDetector(torch.nn.Identity())(random_image(4, 4))


def test_a_detector_prior_follows_the_gradient():
    prior = garsdc.DetectorPrior(garsdc.TorchvisionDetector(Lamp()))
    change = prior(np.full((32, 32, 3), 0.52), BOX, epsilon=0.03, rng=0)
    assert change[8:24, 8:24] == pytest.approx(-0.03)
    assert abs(change).max() <= np.float32(0.03)


def test_gradients_pass_through_a_hugging_face_detector(detr, cats):
    """One run's score swings with rounding, so compare a mean with the same changes shuffled."""
    image, prior = cats.read(), garsdc.DetectorPrior(detr, steps=4)

    def score_of_both_cats(change):
        output = detr((image + change).clip(0, 1))
        return np.sort(output.scores[output.labels == 17])[-2:].sum() / 2

    changes = [prior(image, cats.boxes, rng=seed) for seed in range(3)]
    shuffled = [np.random.default_rng(0).permuted(change) for change in changes]
    assert min(map(score_of_both_cats, shuffled)) > 0.95
    assert np.mean([score_of_both_cats(change) for change in changes]) < 0.9


@pytest.mark.parametrize(
    "name", ["timm/resnet18.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224"]
)
def test_a_backbone_prior_moves_features_further_than_noise(name):
    prior, image = garsdc.BackbonePrior(name, size=64, steps=3), random_image(48, 64)
    change = prior(image, BOX, rng=0)
    noise = np.random.default_rng(0).permuted(change)

    def tensor(array):
        return torch.from_numpy(array.clip(0, 1)).permute(2, 0, 1)[None]

    loss = prior.loss(tensor(image), torch.ones(1, 1, 48, 64))
    assert loss(tensor(image + change)) > loss(tensor(image + noise))


def test_the_command_lowers_detrs_recall_on_the_cats(cats, tmp_path):
    annotations = {
        "images": [{"id": 1, "file_name": cats.path.name}],
        "categories": [{"id": 0, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": 0, "bbox": x.bbox} for x in cats.annotations
        ],
    }
    (tmp_path / "cats.json").write_text(json.dumps(annotations))
    paths = "--images", cats.path.parent, "--annotations", tmp_path / "cats.json", "-o", tmp_path
    options = f"--size={SIZE}", "--max-queries=60", "--surrogate=timm/resnet18.a1_in1k"
    assert cli.main(["evaluate", "--model", DETR, *map(str, paths), *options]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["attacked"]["recall"] < summary["clean"]["recall"] == 1
    assert summary["attacked"]["map"] < summary["clean"]["map"] / 2
