"""Starting perturbations from a surrogate model's smoothed gradients (the paper's Algorithm 2).

They cost no queries. They need the `detectors` extra, which is imported on use.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from os import PathLike
from typing import Any

from numpy.typing import ArrayLike

from garsdc.adapters import Tensor, TorchDetector, place
from garsdc.backbones import load_backbone
from garsdc.detections import Image, as_boxes
from garsdc.pixels import as_image
from submodular.core.checks.arguments import Seed, as_count, as_generator, as_number, as_positive
from submodular.core.checks.extras import require

Loss = Callable[[Tensor], Tensor]

_BACKGROUND_WEIGHT = 0.1
_SMOOTHING_RADIUS = 3
# A feature distance has no gradient at the clean image itself.
_START_NOISE = 0.3


class GradientPrior(ABC):
    """Projected ascent on a surrogate's loss. Subclass it and write `loss` for your own.

    Parameters
    ----------
    steps : int
    step_size : float
        As a fraction of ε.
    momentum : float
        The paper's steps are `step_size=1, momentum=0`.
    device : str
    """

    def __init__(
        self, *, steps: int = 20, step_size: float = 0.4, momentum: float = 0.7, device: Any = "cpu"
    ) -> None:
        self._steps = as_count(steps, "steps", minimum=1)
        self._step_size = as_positive(step_size, "step_size")
        self._momentum = as_number(momentum, "momentum", minimum=0, maximum=1)
        self._device = device
        # A report records it, and refuses to resume with another.
        self.description = f"{type(self).__name__} {steps=} {step_size=} {momentum=}"

    @abstractmethod
    def loss(self, clean: Tensor, objects: Tensor) -> Loss:
        """Return the function to raise, from an image tensor to a scalar tensor.

        `clean` is (1, 3, H, W) in [0, 1]. `objects` is (1, 1, H, W), 1 inside the true boxes.
        """

    def __call__(
        self, image: ArrayLike, boxes: ArrayLike, *, epsilon: float = 0.05, rng: Seed = None
    ) -> Image:
        """Return an (H, W, 3) perturbation within `epsilon`, for `attack`'s `init`."""
        torch = require("torch", "detectors")
        epsilon = as_number(epsilon, "epsilon", minimum=0, maximum=1)
        clean = torch.from_numpy(as_image(image)).permute(2, 0, 1)[None].to(self._device)
        objects = torch.zeros_like(clean[:, :1])
        for left, top, right, bottom in as_boxes(boxes, "boxes").clip(0).round().astype(int):
            objects[..., top:bottom, left:right] = 1
        loss = self.loss(clean, objects)
        noise = as_generator(rng).uniform(-_START_NOISE, _START_NOISE, clean.shape)
        change = torch.from_numpy(epsilon * noise).to(clean)
        velocity = torch.zeros_like(clean)
        for _ in range(self._steps):
            gradient = _smooth(_gradient(loss, (clean + change).clamp(0, 1)))
            velocity = self._momentum * velocity + gradient / gradient.abs().mean().clamp(min=1e-30)
            change = (change + self._step_size * epsilon * velocity.sign()).clamp(-epsilon, epsilon)
        return change[0].permute(1, 2, 0).cpu().numpy()


class BackbonePrior(GradientPrior):
    """Turns an image model's middle features away from the clean image's, most on the objects.

    Parameters
    ----------
    model : str, path or torch.nn.Module
        A `timm` or `transformers` image model by name or folder, such as
        "timm/resnet18.a1_in1k"; or a module from a (1, 3, H, W) tensor in [0, 1] to a feature
        map (1, C, h, w) or a list of them.
    size : int
        The shorter side to which images are resized, unless the model fixes its own. It works
        best near the tested detector's.
    device, dtype
        As in `HuggingFaceDetector`.
    steps, step_size, momentum
        As in `GradientPrior`.
    """

    def __init__(
        self,
        model: Any,
        *,
        size: int = 320,
        device: str = "cpu",
        dtype: str = "float32",
        steps: int = 20,
        step_size: float = 0.4,
        momentum: float = 0.7,
    ) -> None:
        super().__init__(steps=steps, step_size=step_size, momentum=momentum, device=device)
        self._size = as_count(size, "size", minimum=1)
        self._fixed_shape = None
        by_name = isinstance(model, str | PathLike)
        self.description += f" {size=} {model if by_name else type(model).__name__}"
        if by_name:
            model, self._features, self._fixed_shape = load_backbone(model)
        else:
            self._features = model
        _, _, self._dtype = place(model, device, dtype)

    def loss(self, clean: Tensor, objects: Tensor) -> Loss:
        import torch
        from torch.nn import functional

        scale = self._size / min(clean.shape[2:])
        shape = self._fixed_shape or [round(side * scale) for side in clean.shape[2:]]

        def feature_maps(image: Tensor) -> list[Tensor]:
            resized = functional.interpolate(image, shape, mode="bilinear", antialias=True)
            maps = self._features(resized.to(self._dtype, memory_format=torch.channels_last))
            maps = list(maps) if isinstance(maps, list | tuple) else [maps]
            if not all(torch.is_tensor(one) and one.ndim == 4 for one in maps):
                raise TypeError("the backbone must return feature maps of shape (1, C, h, w)")
            return [one.float() for one in maps]

        with torch.no_grad():
            originals = feature_maps(clean)
        weights = [
            functional.adaptive_avg_pool2d(objects, one.shape[2:])[:, 0] + _BACKGROUND_WEIGHT
            for one in originals
        ]
        return lambda image: (
            -sum(
                (weight * functional.cosine_similarity(moved, original)).mean()
                for moved, original, weight in zip(
                    feature_maps(image), originals, weights, strict=True
                )
            )
        )


class DetectorPrior(GradientPrior):
    """Lowers a surrogate detector's scores on the objects, whatever their classes.

    Parameters
    ----------
    surrogate : HuggingFaceDetector or TorchvisionDetector
        Another model than the one being tested.
    steps, step_size, momentum
        As in `GradientPrior`.
    """

    def __init__(
        self,
        surrogate: TorchDetector,
        *,
        steps: int = 20,
        step_size: float = 0.4,
        momentum: float = 0.7,
    ) -> None:
        if not isinstance(surrogate, TorchDetector):
            raise TypeError(
                "surrogate must be a HuggingFaceDetector or a TorchvisionDetector, got "
                f"{type(surrogate).__name__}"
            )
        super().__init__(
            steps=steps, step_size=step_size, momentum=momentum, device=surrogate.device
        )
        self._surrogate = surrogate
        self.description += f" {type(surrogate.model).__name__}"

    def loss(self, clean: Tensor, objects: Tensor) -> Loss:
        def doubt(image: Tensor) -> Tensor:
            boxes, scores, _ = self._surrogate.forward(image)[0]
            on_objects = [
                objects[..., top : bottom + 1, left : right + 1].mean().nan_to_num().item()
                for left, top, right, bottom in boxes.clamp(min=0).int().tolist()
            ]
            # The logarithm keeps a gradient where the scores have saturated.
            return (scores.new_tensor(on_objects) * (1 - scores.float() + 1e-6).log()).sum()

        return doubt


def _gradient(loss: Loss, image: Tensor) -> Tensor:
    import torch

    with torch.enable_grad():
        value = loss(image.requires_grad_())
        if not value.requires_grad:
            raise ValueError("the surrogate is not differentiable with respect to the image")
        (gradient,) = torch.autograd.grad(value, image)
    if not gradient.isfinite().all():
        raise ValueError('the surrogate gave a NaN or infinite gradient; try dtype="float32"')
    return gradient


def _smooth(gradient: Tensor) -> Tensor:
    """Blur each channel by a Gaussian of one pixel, so that the change survives resizing."""
    import torch

    bell = torch.exp(-(torch.arange(-_SMOOTHING_RADIUS, _SMOOTHING_RADIUS + 1) ** 2) / 2)
    kernel = torch.outer(bell, bell).to(gradient).expand(3, 1, -1, -1)
    return torch.nn.functional.conv2d(gradient, kernel, padding=_SMOOTHING_RADIUS, groups=3)
