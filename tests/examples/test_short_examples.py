from PIL import Image

import gentensor as gt
from examples import mandelbrot, new_algebra, shortest_paths
from gentensor.algebras import DoubleDouble


def test_new_algebra():
    assert new_algebra.main() < 1e-4


def test_shortest_paths():
    error, same_route = shortest_paths.main(towns=70)
    assert error < 1e-12
    assert same_route


def test_mandelbrot(tmp_path):
    scores = mandelbrot.main(size=60, output=tmp_path / "zoom.png")
    assert scores[DoubleDouble] == 1
    assert scores[gt.float64] < 0.5
    with Image.open(tmp_path / "zoom.png") as picture:
        assert picture.size == (120, 60)
