import numpy as np
import pytest

import gentensor as gt
from tests.declared import doubled_table

pytest.importorskip("matplotlib")
pytest.importorskip("sklearn")

from examples import digits, learn_hamilton, learn_rotation, precise_regression


@pytest.fixture
def plot(tmp_path):
    yield tmp_path / "plot.png"
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_digits(plot):
    accuracies, sizes = zip(*digits.main(epochs=4, output=plot).values(), strict=True)
    assert min(accuracies) >= 0.97
    assert sizes[0] > sizes[1] > sizes[2]
    in_halves = [accuracy for accuracy, _ in digits.main(4, plot, gt.bfloat16).values()]
    assert in_halves == pytest.approx(accuracies, abs=0.01)


def test_learn_rotation(plot):
    errors = learn_rotation.main(output=plot)
    assert errors["trivector"] < 1e-8 < 0.1 < errors["real"]


def test_precise_regression(plot):
    plain, *either, both = precise_regression.main(steps=2400, output=plot).values()
    assert both < min(plain / 1000, *either)


def test_learn_hamilton(plot):
    np.testing.assert_allclose(learn_hamilton.main(output=plot), doubled_table(2), atol=1e-3)
