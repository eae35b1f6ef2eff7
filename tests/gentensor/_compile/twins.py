"""Runs one program twice, with and without `gt.compile`, and compares all that it shows."""

import numpy as np

import gentensor as gt


def plain(value):
    """A copy, as nested lists of NumPy's arrays and Python's values."""
    if isinstance(value, gt.GenTensor):
        return [value.algebra, value.requires_grad, value.detach().copy().components.numpy()]
    if isinstance(value, dict):
        return plain(list(value.items()))
    return [type(value), *map(plain, value)] if isinstance(value, list | tuple) else value


def assert_alike(found, expected, tolerance):
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        assert found == expected


def recordings_of(compiled):
    return list(getattr(compiled, "_compiled", compiled)._by_age)


def check(program, tolerance=1e-12, replays=1):
    """`program(compile)` yields things to compare. Gives the functions that it compiled."""
    made = []

    def compile(function):
        made.append(gt.compile(function))
        return made[-1]

    shown = []
    for how in (lambda function: function, compile):
        gt.random.seed(0)
        shown.append([*map(plain, program(how)), gt.random.get_state()["draw"]])
    assert len(shown[0]) > 1
    assert_alike(shown[1], shown[0], tolerance)
    assert sum(r.replays for compiled in made for r in recordings_of(compiled)) >= replays
    return made
