"""The CPU's correctness tests of exact greedy, with the GPU as the device."""

import functools
import re

import pytest

import dpp_greedy as dg
from tests.test_dpp_greedy.test_api import test_rerank
from tests.test_dpp_greedy.test_greedy import (
    test_constraints,
    test_degenerate,
    test_inputs,
    test_picks,
    test_supplied_kernels,
)

# These test the CPU's own routes and memory, or options that the GPU refuses.
CPU_ONLY = re.compile(
    "sweeps|period|factor|negative_variance|sparse|fingerprint|callback|falls_back|"
    "aligned|refin|swap|certificate|a_window|posterior"
)
# The emulation is spared refused forms, and long cases whose routes shorter ones take too.
TOO_LONG = re.compile(
    "sparse|cs[cr]_|real_embeddings|far_past_the_rank.*(float(16|64)|matern)|mmr_makes_the_picks|"
    "first_is_chosen.*(rbf|linear)|answers_of_single_ones.*shape0"
)
REFUSED = re.compile(r"(a sparse \w+|a CallableKernel|window|refine|certify) has no GPU path")


def skipping_refusals(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        try:
            return test(*arguments, **options)
        except RuntimeError as error:
            if not REFUSED.match(str(error)):
                raise
        pytest.skip("the GPU refuses this form of the input")

    return run


globals().update(
    (name, skipping_refusals(test))
    for module in (
        test_constraints,
        test_degenerate,
        test_inputs,
        test_picks,
        test_supplied_kernels,
        test_rerank,
    )
    for name, test in vars(module).items()
    if name.startswith("test_") and not CPU_ONLY.search(name)
)


@pytest.fixture(autouse=True)
def on_the_gpu_by_default(cp, small_pools, monkeypatch, request):
    if request.node.callspec.params["cp"] == "emulated" and TOO_LONG.search(request.node.name):
        pytest.skip("too long for the emulation")
    for function in dg.select, dg.greedy_map, dg.rerank, dg.rerank_many:
        monkeypatch.setitem(function.__kwdefaults__, "device", "cuda")


@pytest.fixture
def by_sweeps():
    """The GPU has only one route."""


@pytest.fixture
def float16_by_sweeps():
    """As above."""
