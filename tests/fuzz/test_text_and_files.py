"""Damaged files and arbitrary einsum strings give the right answer or a clear error."""

import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

import gentensor as gt
from gentensor._files.container import _checksum
from tests.declared import Matrix2

SAVED = (Path(__file__).parents[1] / "gentensor" / "_files" / "version_1.safetensors").read_bytes()
ODD_VALUES = [
    None,
    True,
    -1,
    2**70,
    1.5,
    "",
    "x",
    "GF",
    "Clifford",
    [],
    [[]],
    [-1],
    [2**40],
    {},
    {"": 0},
]


def changed_somewhere(value, rng):
    """JSON with one part replaced or dropped, also within the strings that hold JSON."""
    if isinstance(value, str) and value[:1] in ("{", "["):
        return json.dumps(changed_somewhere(json.loads(value), rng))
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return ODD_VALUES[rng.integers(len(ODD_VALUES))]
    keys = [*value] if isinstance(value, dict) else range(len(value))
    key = (
        "__metadata__"
        if "__metadata__" in keys and rng.random() < 0.7
        else keys[rng.integers(len(keys))]
    )
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = changed_somewhere(value[key], rng)
    return value


def mutated(rng):
    data, end = bytearray(SAVED), 8 + int.from_bytes(SAVED[:8], "little")
    match rng.integers(5):
        case 0:
            return data[: rng.integers(len(data))]
        case 1:
            for place in rng.integers(rng.choice([end, len(data)]), size=rng.integers(1, 4)):
                data[place] = rng.integers(256)
            return data
    fields = changed_somewhere(json.loads(SAVED[8:end]), rng)
    with contextlib.suppress(
        KeyError, TypeError, AttributeError
    ):  # Get past the checksum, if it is still there.
        fields["__metadata__"]["gentensor.crc32"] = _checksum(fields["__metadata__"])
    header = json.dumps(fields).encode()
    return len(header).to_bytes(8, "little") + header + SAVED[end:]


@pytest.mark.seeds(3)
def test_mutated_files(seed, tmp_path):
    rng, path, refusals = np.random.default_rng(seed), tmp_path / "mutated.safetensors", []
    for _ in range(40):
        path.write_bytes(mutated(rng))
        try:
            loaded = gt.load(path, algebras=[Matrix2])
        except (ValueError, gt.AlgebraError) as error:
            refusals.append(str(error))
        else:
            repr(loaded)
    assert refusals
    assert [text for text in refusals if path.name not in text] == []


@pytest.mark.seeds(3)
def test_einsum_strings(seed):
    rng, sizes = np.random.default_rng(seed), {"i": 2, "j": 3, "k": 2, "L": 1}
    for _ in range(60):
        pieces = rng.choice([*"iijjkkL", "..."], rng.integers(7)).tolist()
        result = ["->", *rng.permutation(sorted(set(pieces)))[: rng.integers(4)]] * int(
            rng.integers(2)
        )
        for extra in rng.choice([*",,,,,,,, .->1é"], rng.integers(3)):
            pieces.insert(rng.integers(len(pieces) + 1), extra)
        text = "".join([*pieces, *result])
        terms = [re.findall(r"[ijkL]|\.\.\.", term) for term in text.split("->")[0].split(",")]
        arrays = [rng.integers(-3, 4, [sizes.get(x, 2) for x in term]) * 1.0 for term in terms]
        try:
            expected = np.einsum(text, *arrays)
        except ValueError:
            with pytest.raises(ValueError, match=r"subscript|label|operand|ax[ie]s"):
                gt.einsum(text, *arrays)
        else:
            np.testing.assert_array_equal(
                gt.einsum(text, *arrays).numpy(), expected, text, strict=True
            )
