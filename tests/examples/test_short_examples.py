import itertools

import mpmath
import pytest
from PIL import Image

import gentensor as gt
from examples import (
    erasure_code,
    hilbert,
    interval_newton,
    mandelbrot,
    new_algebra,
    quaternion_svd,
    robot_arm,
    shortest_paths,
    viterbi,
)
from gentensor.algebras import DoubleDouble


def test_new_algebra():
    assert new_algebra.main() < 1e-4


def test_shortest_paths():
    error, same_route = shortest_paths.main(towns=70)
    assert error < 1e-12
    assert same_route


def test_robot_arm():
    assert max(robot_arm.main()) < 1e-10


def test_viterbi():
    found, expected = viterbi.main()
    assert found == expected


def test_mandelbrot(tmp_path):
    scores = mandelbrot.main(size=60, output=tmp_path / "zoom.png")
    assert scores[DoubleDouble] == 1
    assert scores[gt.float64] < 0.5
    with Image.open(tmp_path / "zoom.png") as picture:
        assert picture.size == (120, 60)


def test_hilbert():
    errors = hilbert.main()
    assert errors["float64"] > 0.1
    assert errors["DoubleDouble"] < 1e-8
    assert errors["Fraction"] == 0


@pytest.mark.parametrize("content", [b"", b"x", bytes(range(256)) * 9])
def test_erasure_code(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    assert erasure_code.main([str(tmp_path / "file")])


def test_quaternion_svd(tmp_path):
    scores, error = quaternion_svd.main(step=10, ranks=(3, 12), output=tmp_path / "ranks.png")
    assert error < 1e-12
    assert 20 < scores[0] < scores[1] - 5


def test_interval_newton():
    found, undecided = interval_newton.main()
    assert (len(found), undecided) == (11, 0)
    with mpmath.workdps(40):
        for bounds in found:
            root = mpmath.findroot(lambda x: mpmath.sin(x) - x / 20, bounds.lo)
            assert bounds.lo - 1e-35 <= root <= bounds.hi + 1e-35
            assert bounds.hi - bounds.lo < 2e-14
    assert all(a.hi < b.lo for a, b in itertools.pairwise(found))
