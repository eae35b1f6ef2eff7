"""A file in 14 shards, any 10 of which rebuild it: a Reed-Solomon code over GF(2**8)."""

import argparse
from pathlib import Path

import numpy as np

import gentensor as gt
from gentensor.algebras import GF

BYTE, NEEDED, SPARE = GF(2**8), 10, 4


def generator():
    """The identity above a Cauchy matrix, so that any NEEDED of the rows have an inverse."""
    points = gt.arange(NEEDED + SPARE, algebra=BYTE)
    return gt.concat([gt.eye(NEEDED, BYTE), 1 / (points[NEEDED:, None] + points[:NEEDED])])


def encode(content):
    padded = content + bytes(-len(content) % NEEDED)
    return generator() @ gt.tensor(np.frombuffer(padded, np.uint8).reshape(NEEDED, -1), BYTE)


def decode(shards, numbers, size):
    return gt.linalg.solve(generator()[numbers], shards).astype(gt.uint8).numpy().tobytes()[:size]


def main(argv=None):
    """Returns whether the file came back."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__))
    try:
        content = parser.parse_args(argv).file.read_bytes()
    except OSError as error:
        parser.error(str(error))
    lost, kept = np.split(np.random.default_rng(0).permutation(NEEDED + SPARE), [SPARE])
    same = decode(encode(content)[kept], kept, len(content)) == content
    print(f"Lost shards {sorted(lost.tolist())}. All {len(content):,} bytes came back: {same}")
    return same


if __name__ == "__main__":
    main()
