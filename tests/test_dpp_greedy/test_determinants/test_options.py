"""Each pair of options works or is refused by name, at each entry point."""

import itertools

import pytest
import scipy.sparse as sp

import dpp_greedy as dg
from tests.test_dpp_greedy.test_determinants.matrices import covers, grid

(A, TRUTH), IDENTITY = grid(16, 1.0), sp.eye_array(256)
CALLS = {
    "logdet": lambda **options: dg.logdet(A, **options),
    "difference": lambda **options: dg.logdet_difference(A, IDENTITY, **options),
    "many": lambda **options: dg.logdet_many([A], baseline=IDENTITY, **options)[0],
}
OPTIONS = [
    *(("method", method) for method in ("exact", "chebyshev", "lanczos")),
    *{"rtol": 0.02, "atol": 9.0, "n_probes": 200, "degree": 24, "bounds": (0.9, 14)}.items(),
    *(("max_matvecs", limit) for limit in (150, 900)),
]
PAIRS = [dict(pair) for pair in itertools.combinations(OPTIONS, 2) if len(dict(pair)) == 2]


def outcome(call, options):
    try:
        return call(rng=0, **options), True
    except dg.NotConvergedError as error:
        return error.estimate, False


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("options", PAIRS, ids=str)
def test_no_option_is_ignored(options, call):
    is_exact, limit = options.get("method") == "exact", options.get("max_matvecs", 10**6)
    fixed = options.keys() & {"n_probes", "degree"}
    too_little = fixed and limit < (200 if "n_probes" in fixed else 16 * 12 * 2)
    if too_little or (is_exact and not options.keys() & {"rtol", "atol"}):
        with pytest.raises(ValueError, match=list(options)[1]):
            call(**options)
        return
    estimate, converged = outcome(call, options)
    assert covers(estimate, TRUTH)
    assert estimate.method == options.get("method", estimate.method)
    assert estimate.matvecs <= limit
    if converged and len(fixed) < 2:
        assert estimate.error <= max(
            options.get("atol", 0), options.get("rtol", 0.01) * 1.1 * TRUTH
        )
    for name in fixed:
        assert outcome(call, {**options, name: options[name] // 2})[0] != estimate
    if "bounds" in options:
        with pytest.raises(ValueError, match="bounds"):
            call(**{**options, "bounds": (0.9, 3)})
