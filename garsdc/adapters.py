"""Torch models as detectors. They need the `detectors` extra, which is imported on use."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from garsdc.detections import Detections, Image, as_detections
from garsdc.pixels import as_image, from_levels, to_levels
from submodular.core.checks.arguments import as_choice, as_count
from submodular.core.checks.extras import require

Tensor: TypeAlias = Any  # Torch is optional, so its types cannot be named.
Answer = tuple[Tensor, Tensor, Tensor]  # One image's boxes, scores and labels.

DTYPES = ("float32", "bfloat16", "float16")


class TorchDetector(ABC):
    """A detector that can also answer a batch, and be differentiated.

    Attributes
    ----------
    class_names : mapping from label to name, or None
        With it, `evaluate` pairs the model's classes with the annotations' by name.
    """

    class_names: Mapping[int, str] | None = None

    def __init__(self, model: Any, device: str, dtype: str) -> None:
        self.model, self.device, self.dtype = place(model, device, dtype)

    def __call__(self, image: Image) -> Detections:
        return self.batch([image])[0]

    def batch(self, images: Sequence[Image]) -> list[Detections]:
        """Detect in several images at once.

        Only images of one size share a forward pass, since padding would change the answers.
        """
        import torch

        by_shape = defaultdict(list)
        for position, image in enumerate(images):
            by_shape[np.shape(image)].append(position)
        answers: dict[int, Detections] = {}
        with torch.no_grad():
            for positions in by_shape.values():
                stack = self._to_tensor(np.stack([as_image(images[i]) for i in positions]))
                outputs = self.forward(stack.to(self.device).permute(0, 3, 1, 2))
                answers.update(zip(positions, map(as_detections, outputs), strict=True))
        return [answers[position] for position in range(len(images))]

    @abstractmethod
    def forward(self, images: Tensor) -> list[Answer]:
        """Map an (N, 3, H, W) tensor in [0, 1] to each image's boxes, scores and labels."""

    def _to_tensor(self, images: NDArray[Any]) -> Tensor:
        import torch

        return torch.from_numpy(images)


class HuggingFaceDetector(TorchDetector):
    """A `transformers` object detection model, with its own pre- and post-processing.

    Parameters
    ----------
    name_or_folder : str or path
        Such as "facebook/detr-resnet-50", or a folder written by `save_pretrained`.
    size : int, optional
        The shorter side to which images are resized. By default, the model's own.
    device : str
        A torch device, such as "cpu" or "cuda:1".
    dtype : {"float32", "bfloat16", "float16"}
    """

    def __init__(
        self,
        name_or_folder: str | PathLike[str],
        *,
        size: int | None = None,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        require("torch", "detectors")
        transformers = require("transformers", "detectors")
        size = None if size is None else as_count(size, "size", minimum=1)
        model = transformers.AutoModelForObjectDetection.from_pretrained(name_or_folder)
        super().__init__(model, device, dtype)
        self.class_names = dict(model.config.id2label)
        self._processor = transformers.AutoImageProcessor.from_pretrained(name_or_folder)
        self._resizing = {}
        if size is not None:
            sides = {name: side for name, side in dict(self._processor.size).items() if side}
            scale = size / min(sides.values())
            self._resizing["size"] = {name: round(side * scale) for name, side in sides.items()}

    def forward(self, images: Tensor) -> list[Answer]:
        import torch

        levels = images * 255 if images.is_floating_point() else images
        inputs = self._processor(
            list(levels), return_tensors="pt", input_data_format="channels_first", **self._resizing
        )
        inputs["pixel_values"] = inputs["pixel_values"].to(
            self.dtype, memory_format=torch.channels_last
        )
        outputs = self.model(**inputs.to(self.device))
        # In half precision, every confident score would round to 1.
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        results = self._processor.post_process_object_detection(
            outputs, threshold=0.0, target_sizes=[images.shape[2:]] * len(images)
        )
        return [_unpack(result) for result in results]

    def _to_tensor(self, images: NDArray[Any]) -> Tensor:
        # The processor rounds after resizing 8-bit input, so this is how it sees a saved file.
        levels = to_levels(images)
        return super()._to_tensor(levels if np.array_equal(from_levels(levels), images) else images)


class TorchvisionDetector(TorchDetector):
    """A model called as torchvision's detectors are.

    Parameters
    ----------
    model : torch.nn.Module
        From a list of (3, H, W) tensors in [0, 1] to a list of dictionaries with "boxes",
        "scores" and "labels". It is put in evaluation mode and moved to the device.
    class_names : sequence or mapping, optional
        Each label's name, such as `weights.meta["categories"]`.
    device, dtype
        As in `HuggingFaceDetector`.
    """

    def __init__(
        self,
        model: Any,
        *,
        class_names: Sequence[str] | Mapping[int, str] | None = None,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(model, device, dtype)
        if class_names is not None:
            named = class_names if isinstance(class_names, Mapping) else enumerate(class_names)
            self.class_names = dict(named)

    def forward(self, images: Tensor) -> list[Answer]:
        return [_unpack(result) for result in self.model(list(images.to(self.dtype)))]


def place(model: Any, device: str, dtype: str) -> tuple[Any, Any, Any]:
    """Ready a model for inference. Return it with its torch device and dtype."""
    torch = require("torch", "detectors")
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    precision = getattr(torch, as_choice(dtype, "dtype", DTYPES))
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise RuntimeError(f"device={device!r} is not available: {error}") from error
    model.eval().to(device, precision)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    return model, torch.device(device), precision


def _unpack(result: object) -> Answer:
    if not isinstance(result, Mapping) or not {"boxes", "scores", "labels"} <= result.keys():
        got = f"keys {list(result)}" if isinstance(result, Mapping) else type(result).__name__
        raise TypeError(
            f'the model must return "boxes", "scores" and "labels" for each image, got {got}'
        )
    return result["boxes"], result["scores"], result["labels"]
