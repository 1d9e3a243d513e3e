"""Public names are imported on first use, from the modules that type checkers are told of."""

import ast
import importlib
import inspect

import pytest

import dpp_greedy as dg
import submodular as sm

NEED_AN_EXTRA = {"DiverseCompressor", "DiverseFeatureSelector", "DiverseSelector"}


@pytest.mark.parametrize("package", [dg, sm], ids=lambda package: package.__name__)
def test_every_listed_name_is_the_object_that_its_declared_module_holds(package):
    block = next(n for n in ast.parse(inspect.getsource(package)).body if isinstance(n, ast.If))
    declared = {alias.name: line.module for line in block.body for alias in line.names}
    assert set(declared) - NEED_AN_EXTRA == set(package.__all__) <= set(dir(package))
    for name, module in declared.items():
        assert getattr(package, name) is getattr(importlib.import_module(module), name)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'selekt'"):
        _ = dg.selekt
