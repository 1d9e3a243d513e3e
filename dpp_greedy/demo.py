"""Show what `select` and `cover` choose from scikit-learn's digits: python -m dpp_greedy.demo."""

import sys
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dpp_greedy as dg

_PICKS = 8
_SHADES = " .:*#"


def main() -> None:
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        sys.exit('The demo needs scikit-learn: pip install ".[demo]"')
    X, labels = load_digits(return_X_y=True)
    print(f"Choosing {_PICKS} of {len(X):,} handwritten digits.")
    choices = {
        "select: the most unlike each other": lambda: dg.select(X, _PICKS).indices,
        "cover: the most representative": lambda: dg.cover(X, _PICKS).indices,
        "random": lambda: np.random.default_rng(0).choice(len(X), _PICKS, replace=False),
    }
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    for title, choose in choices.items():
        choose()
        start = time.perf_counter()
        picks = choose()
        milliseconds = 1e3 * (time.perf_counter() - start)
        cosines = unit @ unit[picks].T
        between = cosines[picks][np.triu_indices(_PICKS, 1)].mean()
        print(f"\n{title} ({milliseconds:.1f} ms)\n{_draw(X[picks], labels[picks])}")
        print(f"mean cosine between the picks {between:.2f}", end="; ")
        print(f"from a digit to its nearest pick {cosines.max(axis=1).mean():.2f}")


def _draw(images: NDArray[Any], labels: NDArray[Any]) -> str:
    shades = np.array(list(_SHADES))[(images * len(_SHADES) // 17).astype(int)].reshape(-1, 8, 8)
    lines = ["  ".join("".join(image[row]) for image in shades) for row in range(8)]
    return "\n".join([*lines, "  ".join(f"{label:^8}" for label in labels)])


if __name__ == "__main__":
    main()
