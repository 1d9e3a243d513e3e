"""The options that weigh relevance against redundancy."""

import math
from typing import NamedTuple

from submodular.core.checks.arguments import as_choice, as_count, as_number

LARGEST_MMR_SCORE = 1e100
# A smaller ridge needs the driver's care for rounding.
LEAST_RIDGE = 1e-5
# A cosine this close to a limit may be above it only by rounding.
_COSINE_SLACK = 1e-12
# Under "auto", a near-copy's 1 − cosine is below this share of the candidates' mean. Below the
# second number the share shrinks with the diversity, so that the picks tend to top-k.
_NEAR_COPY_SHARE, _SLIGHT_DIVERSITY = 0.3, 0.01


class Tradeoff(NamedTuple):
    is_mmr: bool
    diversity: float
    ridge: float
    window: int  # 0 for none
    max_similarity: float  # infinite for none, and where `near_copy_share` is to set it
    near_copy_share: float  # 0 unless it is
    # The objective is scale · Σ (weight · score + the rule's gain).
    weight: float
    scale: float


def parse_tradeoff(
    method: object, diversity: object, ridge: object, window: object, max_similarity: object
) -> Tradeoff:
    is_mmr = as_choice(method, "method", ("dpp", "mmr")) == "mmr"
    diversity = as_number(diversity, "diversity", minimum=0, maximum=1)
    if window is not None and is_mmr:
        raise ValueError("window applies to method='dpp', not to 'mmr'")
    limit, share = math.inf, 0.0
    if isinstance(max_similarity, str):
        if max_similarity != "auto":
            raise ValueError(
                f"max_similarity must be 'auto', a cosine or None; got {max_similarity!r}"
            )
        share = 0.0 if is_mmr else _NEAR_COPY_SHARE * min(1.0, diversity / _SLIGHT_DIVERSITY)
    elif max_similarity is not None:
        cosine = as_number(max_similarity, "max_similarity", minimum=-1, maximum=1)
        limit = cosine + _COSINE_SLACK if diversity else limit
    scale = max(diversity, 1e-100) if diversity else 1.0
    width = 0 if window is None else min(as_count(window, "window", minimum=1), 2**62)
    added = as_number(ridge, "ridge", minimum=0, maximum=1e12) * (not is_mmr)
    return Tradeoff(is_mmr, diversity, added, width, limit, share, (1 - diversity) / scale, scale)
