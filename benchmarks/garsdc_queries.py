"""Objects that DETR still finds in the six photos, against queries, for each image search.

    make bench-detectors

Each finished run is kept under --results, so the command resumes, and several processes can
share the work through --seeds and --contestants.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
import torch

import garsdc
from benchmarks.harness import data_folder, print_header, print_row
from garsdc.adapters import HuggingFaceDetector
from garsdc.coco import CocoDataset
from garsdc.priors import BackbonePrior

# One with skip connections and one plain chain, as the paper pairs them.
SURROGATES = "timm/resnet18.a1_in1k", "timm/vgg16.tv_in1k"
CONTESTANTS = "square", "garsdc", "auto", "square+priors", "garsdc+priors", "auto+priors"
SIZE, DTYPE, BUDGET = 320, "bfloat16", 300
CHECKPOINTS = 2, 10, 25, 75, 150, 300


@functools.cache
def detr():
    return HuggingFaceDetector("facebook/detr-resnet-50", size=SIZE, dtype=DTYPE)


@functools.cache
def surrogates():
    return [BackbonePrior(name, size=SIZE, dtype=DTYPE) for name in SURROGATES]


def kept(file, compute):
    if not file.exists():
        np.save(file, compute())
    return np.load(file)


def found_after_each_query(contestant, sample, labels, seed, folder):
    method, _, with_priors = contestant.partition("+")
    image, rng = sample.read(), [seed, sample.id]

    def priors():
        return [np.sign(one(image, sample.boxes, rng=rng)).astype(np.int8) for one in surrogates()]

    def search():
        init = kept(folder / f"priors-{sample.id}-{seed}.npy", priors) if with_priors else None
        found = garsdc.attack(
            detr(),
            image,
            sample.boxes,
            labels,
            max_queries=BUDGET,
            method=method,
            init=init,
            rng=rng,
        ).found
        return np.pad(found, (0, BUDGET - len(found)))

    return kept(folder / f"{contestant}-{sample.id}-{seed}.npy", search)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("build/garsdc-queries"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)

    photos = data_folder() / "photos"
    dataset = CocoDataset(photos, photos / "instances.json")
    ids = {name: number for number, name in dataset.categories.items()}
    tasks = [(one, np.array([ids[name] for name in one.names])) for one in dataset.samples]
    curves = {contestant: [] for contestant in options.contestants}
    for seed in options.seeds:
        for contestant, by_seed in curves.items():
            runs = [found_after_each_query(contestant, *t, seed, options.results) for t in tasks]
            by_seed.append(np.sum(runs, axis=0))

    clean = sum(
        garsdc.Truth(sample.boxes, labels, 0.5).match(detr()(sample.read())).found
        for sample, labels in tasks
    )
    print(f"Clean: {clean} of {sum(len(labels) for _, labels in tasks)} objects found.\n")
    print_table(curves)


def print_table(curves):
    """Print the mean number of objects found, and when each search matches the baseline's end."""
    goal = np.mean(curves["square"], axis=0)[-1] if "square" in curves else -1
    print_header("queries", *map(str, CHECKPOINTS), "each seed at the end", "matches square after")
    for contestant, by_seed in curves.items():
        mean = np.mean(by_seed, axis=0)
        matched = np.flatnonzero(mean <= goal)
        print_row(
            [
                contestant,
                *(f"{mean[queries - 1]:.1f}" for queries in CHECKPOINTS),
                ", ".join(str(curve[-1]) for curve in by_seed),
                matched[0] + 1 if len(matched) else "never",
            ]
        )


if __name__ == "__main__":
    main()
