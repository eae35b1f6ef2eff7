from PIL import Image

from examples import quaternion_filter


def test_blurring_only_the_colour_removes_stains_and_keeps_edges(tmp_path):
    scores, error = quaternion_filter.main(step=19, width=3.0, output=tmp_path / "filtered.png")
    assert error < 1e-12
    assert scores["colour blurred"] > max(scores["noisy"], scores["all blurred"]) + 5
    with Image.open(tmp_path / "filtered.png") as picture:
        assert picture.size == (3 * 24, 16)
