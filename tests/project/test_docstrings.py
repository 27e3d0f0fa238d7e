"""Public classes go by their public modules, where `--doctest-modules` misses their methods."""

import doctest

import numpy as np
import pytest

import sepcore

CLASSES = [
    value
    for module in (sepcore, sepcore.baselines)
    for name in module.__all__
    if isinstance(value := getattr(module, name), type)
]


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_the_examples_of_a_class(cls):
    names = {"np": np, "sepcore": sepcore, **{name: getattr(sepcore, name) for name in sepcore.__all__}}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(cls, module=False, globs=names):
        runner.run(test)
    assert not cls.__module__.startswith("sepcore._") and runner.failures == 0
