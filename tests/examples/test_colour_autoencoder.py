import numpy as np
import pytest
from PIL import Image

from examples import colour_autoencoder as demo


@pytest.mark.slow
def test_the_finding(tmp_path, capsys):
    results = demo.main(["--output", str(tmp_path / "out.png")])
    (size, scores), (twin_size, twin_scores) = results["quaternion"], results["real"]
    assert min(scores) >= 28
    assert min(np.subtract(scores, twin_scores)) >= 10
    assert size / twin_size == pytest.approx(0.25, abs=0.02)
    assert "chelsea" in capsys.readouterr().out


def test_own_images_of_any_size(tmp_path, device, rng):
    paths = {"L": "grey.jpg", "RGBA": "alpha.png", "P": "palette.gif", "CMYK": "print.tiff"}
    for (mode, name), size in zip(paths.items(), [(1, 1), (13, 7), (5, 30), (8, 8)], strict=True):
        Image.fromarray(rng.integers(0, 256, (*size, 4), np.uint8)).convert(mode).save(
            tmp_path / name
        )
    files = [str(tmp_path / name) for name in paths.values()]
    output = tmp_path / "new folder" / "out.png"
    results = demo.main(
        [
            "--device",
            device,
            "--steps",
            "1",
            "--train",
            files[1],
            "--test",
            *files,
            "--output",
            str(output),
        ]
    )
    assert np.isfinite(results["quaternion"][1]).all()
    with Image.open(output) as picture:
        assert picture.height == 4 * (demo.PANEL_HEIGHT + demo.CAPTION_HEIGHT)


def test_images_are_read_as_they_look(tmp_path):
    Image.fromarray(np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], np.uint8)).save(
        tmp_path / "alpha.png"
    )
    Image.fromarray(np.array([[65535, 9 * 257]], np.uint16)).save(tmp_path / "deep.png")
    for dtype in (np.float32, np.int32):
        Image.fromarray(np.array([[255, 9]], dtype)).save(tmp_path / f"{dtype.__name__}.tiff")
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(np.array([[9, 255]], np.uint8)).save(tmp_path / "turned.png", exif=exif)
    for path in tmp_path.iterdir():
        assert np.asarray(demo.read_image(path)).tolist() == [[[255] * 3, [9] * 3]]


def test_psnr_subtracts_as_floats(rng):
    first, second = (Image.fromarray(rng.integers(0, 256, (99, 99, 3), np.uint8)) for _ in range(2))
    assert demo.psnr(first, second) == pytest.approx(10 * np.log10(6), abs=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--test", __file__], "as an image"),
        (["--train", "missing.png"], "missing.png"),
        (["--device", "gpu"], "unknown device"),
        (["--output", "picture.xbm"], "cannot write mode RGB"),
        (["--output", "picture.txt"], "image file"),
    ],
)
def test_bad_arguments_are_refused_before_training(arguments, message, capsys):
    with pytest.raises(SystemExit):
        demo.main(arguments)
    assert message in capsys.readouterr().err
