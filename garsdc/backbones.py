"""Pretrained image models, loaded by name or folder as sources of feature maps."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from garsdc.adapters import Tensor
from submodular.core.checks.extras import require


class Backbone(NamedTuple):
    """A model, and the function from an image tensor in [0, 1] to its two middle feature maps."""

    model: Any
    features: Callable[[Tensor], list[Tensor]]
    fixed_shape: tuple[int, int] | None


def load_backbone(name_or_folder: str | PathLike[str]) -> Backbone:
    require("torch", "detectors")
    config = require("transformers", "detectors").AutoConfig.from_pretrained(name_or_folder)
    load = _load_timm if config.model_type == "timm_wrapper" else _load_transformers
    backbone = load(str(name_or_folder))
    backbone.model.requires_grad_(False)
    return backbone


def _load_timm(name: str) -> Backbone:
    source = "local-dir" if Path(name).is_dir() else "hf-hub"
    timm = require("timm", "detectors")
    model = timm.create_model(f"{source}:{name}", pretrained=True, features_only=True)
    config = model.pretrained_cfg
    channels_last = getattr(model, "output_fmt", None) == "NHWC"

    def features(image: Tensor) -> list[Tensor]:
        maps = _middle(model(_standardise(image, config["mean"], config["std"])))
        return [one.permute(0, 3, 1, 2) if channels_last else one for one in maps]

    fixed_shape = tuple(config["input_size"][1:]) if config.get("fixed_input_size") else None
    return Backbone(model, features, fixed_shape)


def _load_transformers(name: str) -> Backbone:
    import transformers

    model = transformers.AutoModel.from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    config = model.config
    has_tokens = hasattr(config, "patch_size") and hasattr(config, "image_size")

    def as_map(states: Tensor) -> Tensor:
        if states.ndim != 3 or not has_tokens:
            return states
        # The patches are the largest square number of tokens, after any class tokens.
        side = int(states.shape[1] ** 0.5)
        return states[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))

    def features(image: Tensor) -> list[Tensor]:
        pixels = _standardise(image, processor.image_mean, processor.image_std)
        states = model(pixel_values=pixels, output_hidden_states=True).hidden_states
        return [as_map(one) for one in _middle(states)]

    return Backbone(model, features, (config.image_size,) * 2 if has_tokens else None)


def _middle(layers: Sequence[Tensor]) -> Sequence[Tensor]:
    """Middle features carry over to other models better than the first or the last."""
    return layers[len(layers) // 2 :][:2]


def _standardise(image: Tensor, mean: Sequence[float], deviation: Sequence[float]) -> Tensor:
    shift, scale = image.new_tensor([mean, deviation])[:, :, None, None]
    return (image - shift) / scale
