"""The constraints' forms, against the allowed sets listed one by one."""

import datetime
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_size
from submodular.core.constraints import (
    allowed_instead,
    best_allowed,
    best_shares,
    counters,
    fair_sample,
    open_items,
    parse_constraints,
    restricted,
    with_counters,
)
from tests.test_submodular.definitions import N, constraints, is_allowed, subsets


def take_all(**options):
    """Return the items that are taken when each is offered in turn."""
    n = len(options.get("groups", options.get("costs")))
    allowance, taken = parse_constraints(n, options.pop("k", None), **options).start(), []
    for item in range(n):
        if allowance.allows(item):
            allowance.take(item)
            taken.append(item)
    return taken


@settings(max_examples=300)
@given(constraints(), st.permutations(range(N)))
def test_an_item_is_allowed_exactly_while_some_allowed_set_holds_it(options, order):
    sets = [{*A} for A in subsets(range(N)) if is_allowed(A, **options)]
    if not sets:
        with pytest.raises(ValueError, match=r"min_per_group cannot be met for group \d"):
            parse_constraints(N, **options)
        return
    limits, picks = parse_constraints(N, **options), np.empty(0, np.int64)
    worth, eligible = np.array(order, np.float64), open_items(limits.start())
    best = max(worth[list(A)].sum() for A in sets)
    assert worth[eligible] @ best_shares(limits, eligible, worth[eligible]) >= best
    if limits.budget is None:
        assert worth[eligible][best_allowed(limits, eligible, worth[eligible])].sum() == best
    allowance, elsewhere = limits.start(), restricted(limits.start(), np.arange(N))
    while len(picks) != limits.k:
        expected = [i for i in range(N) if i not in picks and any({*picks, i} <= A for A in sets)]
        assert [i for i in range(N) if allowance.allows(i)] == expected
        elsewhere.free[picks] = False
        far = with_counters(elsewhere, counters(allowance))
        for form in allowance, limits.after(picks), limits.continued(picks).start(), far:
            assert open_items(form).tolist() == expected
        assert (limits.filling(picks) is None) == ({*picks} in sets)
        if not expected:
            break
        picks = np.append(picks, max(expected, key=order.index))
        allowance.take(picks[-1])
    assert {*picks} in sets
    swaps = [[i not in picks and {*picks, i} - {j} in sets for i in range(N)] for j in picks]
    assert [[allowance.allows_instead(i, j) for i in range(N)] for j in picks] == swaps
    mask = allowed_instead(allowance, np.arange(N)[None], picks[:, None])
    assert np.broadcast_to(mask, (len(picks), N)).tolist() == swaps
    assert [allowance.can_spare(j) for j in picks] == [{*picks} - {j} in sets for j in picks]
    for place, item in np.argwhere(np.array(swaps, bool, ndmin=2))[:1]:
        allowance.take_instead(item, picks[place])
        picks[place] = item
        assert all(map(np.array_equal, allowance, limits.after(picks)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_per_group": 2}, "'b': it needs 2 picks, and 1 can be chosen"),
        ({"min_per_group": 1, "exclude": [3]}, "'b': it needs 1 picks, and 0"),
        ({"min_per_group": {"a": 3, "b": 1}}, "'b': the minimums need 4 picks in all, and k is 3"),
        ({"min_per_group": {"a": 1, "c": 1}}, "'c': no item has that label"),
        ({"min_per_group": {"a": 2}, "max_per_group": 1}, "'a': .* exceeds its max_per_group"),
        ({"min_per_group": 1, "costs": [1, 1, 1, 5], "budget": 5}, "'b': .* cost at least 6"),
    ],
)
def test_a_minimum_that_cannot_be_met_names_its_group(options, message):
    k = 9 if options["min_per_group"] == 2 else 3
    with pytest.raises(ValueError, match=f"min_per_group cannot be met for group {message}"):
        parse_constraints(4, k, groups=list("aaab"), **options)


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({"shares": "equal"}, [9, 9, 2]),
        ({"shares": "equal", "given": range(4)}, [7, 11, 2]),
        ({"shares": "equal", "max_per_group": {0: 3}}, [3, 15, 2]),
        ({"shares": "proportional"}, [16, 4, 0]),
        ({"shares": "proportional", "weights": np.repeat([1.0, 4, 0], [78, 20, 2])}, [10, 10, 0]),
    ],
)
def test_shares_split_k_and_pass_on_what_a_group_cannot_take(options, counts):
    groups = np.repeat([0, 1, 2], [78, 20, 2])
    taken = take_all(k=20, groups=groups, **options)
    assert np.bincount(groups[taken], minlength=3).tolist() == counts


@pytest.mark.parametrize("seed", range(5))
def test_large_minimums_set_aside_the_cheapest_items_that_are_left(seed):
    rng = np.random.default_rng(seed)
    groups, costs = rng.integers(0, 3, 600), rng.integers(0, 40, 600)
    limits = parse_constraints(
        600, None, groups=groups, min_per_group={0: 150, 2: 30}, costs=costs, budget=10**6
    )
    picks, in_turn = rng.permutation(600)[:200], limits.start()
    for item in picks:
        in_turn.take(item)
    rest = np.setdiff1d(np.arange(600), picks)
    owed = np.maximum([150, 0, 30] - np.bincount(groups[picks]), 0)
    aside = sum(np.sort(costs[rest[groups[rest] == g]])[: owed[g]].sum() for g in range(3))
    resumed = limits.continued(picks[:120]).after(picks[120:])
    assert in_turn.spent == limits.after(picks).spent == costs[picks].sum() + aside
    assert in_turn.prices.tolist() == limits.after(picks).prices.tolist() == resumed.prices.tolist()


def test_a_sample_holds_the_groups_that_are_owed_picks():
    groups = np.arange(1000) >= 998
    allowance = parse_constraints(1000, 5, groups=groups, min_per_group=1).start()
    sample = fair_sample(allowance, np.arange(1000), 50, 5)
    assert len(sample) <= 50
    assert {998, 999} <= {*sample}


DAY = np.array(["2024-01-01", "2024-01-02"], "M8[D]")


@pytest.mark.parametrize(
    ("groups", "key"),
    [
        (DAY, DAY[0]),
        (DAY, datetime.date(2024, 1, 1)),
        (list(DAY), pd.Timestamp("2024-01-01")),
        (DAY.astype("M8[ns]"), datetime.datetime(2024, 1, 1)),
        (np.array([5, 6], "M8[ns]"), np.datetime64(5, "ns")),
        (pd.Series(DAY).dt.tz_localize("UTC"), pd.Timestamp("2024-01-01", tz="UTC")),
        (np.array([1, 2], "m8[h]"), datetime.timedelta(minutes=60)),
        (np.float32([0.1, 0.2]), 0.1),
        (np.float32([0.1, 0.2]), np.float32(0.1).item()),
        (list(np.float32([1 / 3, 0.2])), 1 / 3),
        ([0.1, 0.2], np.float32(0.1)),
        (np.array([1, 2]), 1.0),
        (np.array([True, False]), 1),
        ([("a", 1), ("a", 2)], ("a", 1)),
    ],
)
def test_keys_match_the_labels_that_they_equal(groups, key):
    assert take_all(groups=groups, max_per_group={key: 0}) == [1]
    assert take_all(groups=groups, max_per_group=defaultdict(lambda: 1, {key: 0})) == [1]
    assert take_all(k=1, groups=groups[::-1], min_per_group={key: 1}) == [1]


def test_a_mapping_must_match_some_label():
    with pytest.raises(ValueError, match="max_per_group has keys like 'cta'"):
        take_all(groups=["cat", "dog"], max_per_group={"cta": 0})
    assert take_all(groups=["cat", "dog"], max_per_group={"cat": 0, "absent": 1}) == [1]
    assert take_all(groups=["cat", "dog"], max_per_group=pd.Series({"cat": 0})) == [1]


@pytest.mark.parametrize("name", ["given", "exclude"])
def test_a_mask_of_integers_is_refused_like_one_of_booleans(name):
    for mask in [0, 0, 1, 0], [0, 0, 0, 0], np.ones(4, np.uint8):
        with pytest.raises(TypeError, match=f"{name} must hold integer indices.*flatnonzero"):
            parse_constraints(4, 1, **{name: mask})
    assert open_items(parse_constraints(4, 1, **{name: [1, 0]}).start()).tolist() == [2, 3]


def test_a_masked_label_is_refused():
    with pytest.raises(ValueError, match="groups has a masked value in row 1"):
        take_all(groups=np.ma.array([1, 2], mask=[0, 1]), max_per_group=1)
    assert take_all(groups=np.ma.array([1, 1]), max_per_group=1) == [0]


@pytest.mark.parametrize(
    ("costs", "budget", "count"),
    [
        (np.full(9, 0.1), 0.3, 3),
        (np.full(9, 0.1, np.float32), 0.3, 3),
        (np.full(9, 0.1), np.float32(0.7), 7),
        (np.full(9, 1 / 3, np.float32), 1, 3),
        (np.full(9000, 0.1), 777.7, 7777),
        (np.full(9, 0.1), 0.3 - 1e-14, 2),
        (np.full(9, 0.1, np.float32), 0.2999999, 2),
        (np.float32([2**24, 1]), 2**24, 1),
        (np.float32([1e6, 0.05]), 1e6, 1),
        (np.array([2**52, 1]), 2**52, 1),
        (np.array([1e-30]), 0, 0),
    ],
)
def test_a_budget_allows_for_rounding_and_for_no_more(costs, budget, count):
    assert len(take_all(costs=costs, budget=budget)) == count


def test_a_float_k_is_a_share_of_the_rows():
    assert [as_size(k, 100) for k in (0.29, 1e-9, np.float32(0.5), 7, None)] == [29, 1, 50, 7, None]
    for k in 0.0, 1.0, 2.5, -0.1, np.nan, True:
        with pytest.raises(TypeError, match="k must be an integer"):
            as_size(k, 100)


def test_series_must_follow_the_frame():
    frame = pd.DataFrame({"x": range(4)})
    shuffled, named = frame.iloc[[2, 0, 1, 3]], frame.set_axis(list("abcd"))
    require_aligned(X=shuffled, costs=shuffled.x, quality=frame.x.to_numpy(), groups=None)
    require_aligned(X=named, costs=frame.x)
    for data, costs in (shuffled, frame.x), (frame[:2], frame.x[1:3]), (named, named.x[::-1]):
        with pytest.raises(ValueError, match=r"align them with costs\.loc\[X\.index\]"):
            require_aligned(X=data, costs=costs)
    with pytest.raises(ValueError, match="costs and quality have different indexes"):
        require_aligned(X=np.ones((4, 1)), quality=frame.x, costs=shuffled.x)
