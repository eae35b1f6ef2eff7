"""A quaternion auto-encoder, trained on one grey image, keeps colours that it never saw.

This reproduces the finding of Parcollet, Morchid and Linarès, "Quaternion convolutional neural
networks for heterogeneous image processing" (ICASSP 2019). A real network of the same size, with
four times the parameters, learns to put out grey.
"""

import argparse
import io
import itertools
import math
import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageOps

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Quaternion, Real
from gentensor.nn.functional import hardtanh, mse_loss

TRAINING_SIZE = 64
PANEL_HEIGHT = 300
CAPTION_HEIGHT = 20


class AutoEncoder(nn.Module):
    """Two convolutions that halve an image, and two transposed ones that restore it."""

    def __init__(self, algebra, channels):
        options = {"stride": 2, "padding": 1, "algebra": algebra}
        sizes = list(itertools.pairwise(channels))
        self.layers = [nn.Conv2d(*pair, 3, **options) for pair in sizes[:2]]
        self.layers += [
            nn.ConvTranspose2d(*pair, 3, output_padding=1, **options) for pair in sizes[2:]
        ]

    def forward(self, x):
        for layer in self.layers:
            x = hardtanh(layer(x))
        return x


class QuaternionNet(AutoEncoder):
    """A pixel is one element, (0, R, G, B)."""

    def __init__(self):
        super().__init__(Quaternion, (1, 8, 10, 8, 1))

    def encode(self, pixels, device):
        components = np.pad(pixels, ((0, 0), (0, 0), (1, 0)))
        return gt.tensor(components[None, :, :, None], Quaternion[gt.float32], device=device)

    def decode(self, y):
        return y.numpy()[0, :, :, 0, 1:]


class RealNet(AutoEncoder):
    """A pixel is three channels."""

    def __init__(self):
        super().__init__(Real, (3, 32, 40, 32, 3))

    def encode(self, pixels, device):
        return gt.tensor(pixels[None], gt.float32, device=device)

    def decode(self, y):
        return y.numpy()[0]


def read_image(path):
    """An upright 8-bit RGB image. Whatever is transparent is laid over white."""
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit and float greys at 255.
        greys = np.asarray(image)
        whites = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
        image = as_image(greys / next((w for w in whites if greys.max() < 2 * w), greys.max()))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def as_pixels(image):
    return np.asarray(image.convert("RGB"), np.float32) / 255


def as_image(pixels):
    return Image.fromarray(np.round(np.clip(pixels, 0, 1) * 255).astype(np.uint8))


def psnr(original, restored):
    """The peak signal-to-noise ratio of two 8-bit images, in dB."""
    error = np.mean(np.square(as_pixels(original) - as_pixels(restored), dtype=np.float64))
    return -10 * math.log10(error) if error else math.inf


def train(name, model, image, steps, device):
    x = model.to(device).encode(as_pixels(image), device)
    optimizer = optim.Adam(model.parameters(), lr=5e-4)

    @gt.compile
    def learn():
        optimizer.zero_grad()
        loss = mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    for step in range(1, steps + 1):
        loss = learn()
        if step % math.ceil(steps / 6) == 0 or step == steps:
            elapsed = time.perf_counter() - start
            print(f"{name:10} step {step:5}  loss {loss.item():.6f}  {elapsed:5.1f} s", flush=True)


def restore(model, image, device):
    """The network rounds each side up to a multiple of 4, so the image is padded and cut back."""
    padding = ((0, -image.height % 4), (0, -image.width % 4), (0, 0))
    with gt.no_grad():
        y = model(model.encode(np.pad(as_pixels(image), padding, "edge"), device))
    return as_image(model.decode(y)[: image.height, : image.width])


def side_by_side(rows):
    """One picture from rows of (caption, image)."""
    box = (PANEL_HEIGHT * 3 // 2, PANEL_HEIGHT)
    width, height = box[0], box[1] + CAPTION_HEIGHT
    picture = Image.new("RGB", (width * len(rows[0]), height * len(rows)), "white")
    for row, panels in enumerate(rows):
        for column, (caption, image) in enumerate(panels):
            left, top = column * width, row * height
            scale = min(box[0] / image.width, box[1] / image.height)
            size = [max(1, round(side * scale)) for side in image.size]
            picture.paste(image.resize(size), (left, top + CAPTION_HEIGHT))
            ImageDraw.Draw(picture).text((left + 4, top + 2), caption, "black", font_size=14)
    return picture


def parse_arguments(argv):
    def image(path):
        try:
            return Path(path).name, read_image(path)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise argparse.ArgumentTypeError(f"cannot read {path} as an image: {error}") from None

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda or emulator")
    parser.add_argument("--train", type=image, help="an image to make grey and 64x64, and learn")
    parser.add_argument("--test", type=image, nargs="+", action="extend", help="images to restore")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default="colour_autoencoder.png")
    arguments = parser.parse_args(argv)
    if min(arguments.steps, arguments.seed) < 0:
        parser.error("--steps and --seed cannot be negative")
    kind = Image.registered_extensions().get(arguments.output.suffix.lower())
    if kind not in Image.SAVE or arguments.output.is_dir():
        parser.error(f"--output must name an image file, such as out.png; got {arguments.output}")
    try:
        gt.zeros((), device=arguments.device)
        Image.new("RGB", (1, 1)).save(io.BytesIO(), kind)  # Some formats hold no colour.
        arguments.output.parent.mkdir(parents=True, exist_ok=True)
    except (gt.DeviceError, OSError, ValueError) as error:
        parser.error(str(error))
    return arguments


def sample(name):
    return name, Image.fromarray(getattr(skimage.data, name)())


def main(argv=None):
    """Returns, for each network, its number of real parameters and its PSNR on each test image."""
    arguments = parse_arguments(argv)
    _, training = arguments.train or sample("astronaut")
    grey = training.convert("L").resize((TRAINING_SIZE, TRAINING_SIZE), Image.Resampling.LANCZOS)
    tests = arguments.test or [sample("coffee"), sample("chelsea")]

    gt.random.seed(arguments.seed)
    rows, results = [[test] for test in tests], {}
    for name, model in (("quaternion", QuaternionNet()), ("real", RealNet())):
        train(name, model, grey, arguments.steps, arguments.device)
        scores = []
        for row, (_, image) in zip(rows, tests, strict=True):
            restored = restore(model, image, arguments.device)
            scores.append(psnr(image, restored))
            row.append((f"{name} network, {scores[-1]:.1f} dB", restored))
        results[name] = sum(p.components.size for p in model.parameters()), scores

    table = [["network", "parameters", *(name for name, _ in tests)]]
    table += [[n, f"{size:,}", *(f"{s:.1f} dB" for s in dB)] for n, (size, dB) in results.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print("\nPSNR on colour images, after training on one grey image:")
    for first, *rest in table:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="   ")
    side_by_side(rows).save(arguments.output)
    print(f"\nWrote {arguments.output}")
    return results


if __name__ == "__main__":
    main()
