"""Every objective beside its written definition, and optimisers written plainly."""

import functools
import itertools

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import coo_array

import submodular as sm
from tests.reference import similarity

N = 7


def facility_location(S):
    return lambda A: np.maximum(S, 0)[A].max(axis=0, initial=0).sum()


def feature_based(X, concave=np.sqrt, weights=1):
    return lambda A: (weights * concave(X[A].sum(axis=0))).sum()


def set_cover(P, weights=1):
    return lambda A: (weights * (1 - (1 - P[A]).prod(axis=0))).sum()


def saturated_coverage(S, caps):
    return lambda A: np.minimum(np.maximum(S, 0)[A].sum(axis=0), caps).sum()


def graph_cut(S, penalty=1):
    S = np.maximum(S, 0)
    return lambda A: S[A].sum() - penalty * S[A][:, A].sum()


def r_squared(X, y):
    def value(A):
        design = np.column_stack([np.ones(len(y)), X[:, A]])
        residual = y - design @ np.linalg.lstsq(design, y, rcond=1e-13)[0]
        return 1 - residual.var() / y.var()

    return value


def a_optimality(X, prior=1, noise=1):
    d = X.shape[1]
    return lambda A: prior * d - np.linalg.inv(np.eye(d) / prior + X[A].T @ X[A] / noise).trace()


def conditional_gain(f, P):
    return lambda A: f(sorted({*A, *P})) - f(P)


def mutual_information(f, Q):
    return lambda A: f(sorted({*A} - {*Q})) + f(Q) - f(sorted({*A, *Q}))


@functools.cache
def cases():
    """Map a name to an objective on N items and its definition."""
    rng = np.random.default_rng(0)
    X, T, y = rng.normal(size=(N, 3)), rng.normal(size=(4, 3)), rng.normal(size=30)
    S, P = rng.normal(size=(N, N)), rng.random((N, 5)) * (rng.random((N, 5)) < 0.6)
    w, scores, columns = rng.random(5), rng.normal(size=N), rng.normal(size=(30, N))
    K, wide = similarity(X), similarity(np.vstack([X, T]), "rbf", 2.0)[:N, N:]
    nearest = np.where(np.sort(K, axis=0)[-3] <= K, K, 0)
    topics = [set(np.flatnonzero(row).tolist()) for row in P]
    fl, fl_value = sm.FacilityLocation(X), facility_location(K)
    return {
        "facility": (fl, fl_value),
        "facility-rectangular": (
            sm.FacilityLocation(S[:, :4], "precomputed"),
            facility_location(S[:, :4]),
        ),
        "facility-sparse": (sm.FacilityLocation(coo_array(P), "precomputed"), facility_location(P)),
        "facility-targets": (
            sm.FacilityLocation(X, "rbf", length_scale=2, targets=T),
            facility_location(wide),
        ),
        "facility-neighbours": (sm.FacilityLocation(X, n_neighbors=3), facility_location(nearest)),
        "features-sqrt": (sm.FeatureBased(P, weights=w), feature_based(P, weights=w)),
        "features-log": (sm.FeatureBased(50 * P, "log"), feature_based(50 * P, np.log1p)),
        "features-inverse": (
            sm.FeatureBased(coo_array(P), "inverse"),
            feature_based(P, lambda t: t / (1 + t)),
        ),
        "cover": (sm.SetCover(topics, weights=w), set_cover(P > 0, w)),
        "cover-probabilistic": (sm.ProbabilisticSetCover(coo_array(P)), set_cover(P)),
        "saturated": (
            sm.SaturatedCoverage(S, "precomputed", alpha=0.4),
            saturated_coverage(S, 0.4 * np.maximum(S, 0).sum(axis=0)),
        ),
        "cut-directed": (sm.GraphCut(S, "precomputed"), graph_cut(S)),
        "cut-monotone": (sm.GraphCut(X, penalty=0.5), graph_cut(K, 0.5)),
        "cut-sparse": (sm.GraphCut(X, n_neighbors=3), graph_cut(nearest)),
        "modular": (sm.Modular(scores), lambda A: scores[A].sum()),
        "regression": (sm.RegressionR2(columns, y), r_squared(columns, y)),
        "design": (
            sm.AOptimalDesign(X, prior_variance=2, noise_variance=0.5),
            a_optimality(X, 2, 0.5),
        ),
        "function": (sm.SetFunction(len, N), len),
        "sum": (fl + 0.5 * sm.Modular(scores), lambda A: fl_value(A) + scores[A].sum() / 2),
        "sum-with-function": (sum([fl, sm.SetFunction(len, N)]), lambda A: fl_value(A) + len(A)),
        "conditional": (sm.ConditionalGain(fl, [1, 4]), conditional_gain(fl_value, [1, 4])),
        "information": (sm.MutualInformation(fl, [1, 4]), mutual_information(fl_value, [1, 4])),
    }


CASE_NAMES = list(cases())


def subsets(items, largest=None):
    items = list(items)
    for size in range(len(items) + 1 if largest is None else largest + 1):
        yield from map(list, itertools.combinations(items, size))


def plain_greedy(value, candidates, k, given=()):
    """Return k picks, whatever their gains, and the gains."""
    picks, gains = [], []
    for _ in range(k):
        before = [*given, *picks]
        left = [item for item in candidates if item not in before]
        picks.append(max(left, key=lambda item: value([*before, item])))
        gains.append(value([*before, picks[-1]]) - value(before))
    return picks, gains


@st.composite
def constraints(draw):
    rng, options = np.random.default_rng(draw(st.integers(0, 999))), {}
    for name in "given", "exclude":
        options[name] = draw(st.lists(st.integers(0, N - 1), max_size=2, unique=True))
    if draw(st.booleans()):
        options["max_per_group"] = draw(st.integers(1, 3))
    if draw(st.booleans()):
        minimums = rng.integers([4, 2, 2]).clip(max=options.get("max_per_group", N))
        options["min_per_group"] = dict(enumerate(minimums.tolist()))
    if len(options) > 2:
        options["groups"] = rng.permutation([0, 0, 0, 0, 1, 1, 2])
    if draw(st.booleans()):
        options |= {"costs": rng.integers(5, size=N), "budget": draw(st.integers(0, 9))}
        return options | {"k": draw(st.none() | st.integers(1, 5))}
    return options | {"k": draw(st.integers(1, 5))}


def is_allowed(A, k, given=(), exclude=(), groups=None, costs=None, budget=None, **limits):
    A = list(A)
    held = [] if groups is None else groups[[*given, *A]].tolist()
    return (
        len(set(A)) == len(A) <= (len(A) if k is None else k)
        and not {*A} & {*given, *exclude}
        and (costs is None or costs[A].sum() <= budget)
        and all(held.count(g) <= limits.get("max_per_group", np.inf) for g in held[len(given) :])
        and all(held.count(g) >= least for g, least in limits.get("min_per_group", {}).items())
    )
