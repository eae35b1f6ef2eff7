import json
import operator
import os
import pickle
import subprocess
import sys
import zlib
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch

import gentensor as gt
from gentensor.algebras import (
    GF,
    Boolean,
    Clifford,
    Complex,
    DoubleDouble,
    DoubleFloat,
    Dual,
    Interval,
    LogSemiring,
    MaxPlus,
    Mod,
    Object,
    Octonion,
    Quaternion,
    Trivector,
    cayley_dickson,
)
from tests import ROOT
from tests.declared import Matrix2, by_table, clifford_table

FIXTURE = Path(__file__).with_name("version_1.safetensors")


def of_version_1():
    """What the fixture holds. Neither may ever change."""
    kinds = [
        Quaternion[gt.float32],
        Complex[DoubleDouble],
        DoubleFloat,
        Dual[Quaternion],
        Trivector,
    ]
    kinds += [MaxPlus[gt.int32], LogSemiring, Boolean, Interval, GF(7), GF(2**8), Mod(12), Octonion]
    kinds += [Clifford(2, 0, 1), cayley_dickson(Complex), Quaternion[GF(5)], Matrix2, gt.uint8]
    tensors = {}
    for kind in kinds:
        shape = gt.zeros(2, kind).components.shape
        tensors[repr(kind)] = gt.tensor(np.arange(np.prod(shape)).reshape(shape), kind)
    exact = [
        gt.tensor([Fraction(-1, 3), 2], Object(Fraction)),
        gt.tensor(-(10**30), Object(int)),
        gt.tensor([[Decimal("0.10"), Decimal("-1e99")]], Complex[Object(Decimal)]),
    ]
    return {"tensors": tensors, "exact": exact, "a.b": (1, 2.5, "é", None, True), 7: {}}


def plain(data):
    """Something that `==` compares exactly."""
    if isinstance(data, gt.GenTensor):
        stored = data.limbs if "Double" in repr(data.algebra) else data.components
        array = stored.numpy()
        return (
            data.algebra,
            data.shape,
            array.tolist() if array.dtype == object else array.tobytes(),
        )
    if isinstance(data, dict):
        return [(key, plain(value)) for key, value in data.items()]
    return type(data)(map(plain, data)) if isinstance(data, list | tuple) else data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data é.safetensors"


def test_version_1_still_opens_whole(path):
    assert plain(gt.load(FIXTURE, algebras=[Matrix2])) == plain(of_version_1())
    gt.save(path, of_version_1())
    assert plain(gt.load(path, algebras=[Matrix2])) == plain(of_version_1())


def test_bits_round_trip(path, device, rng):
    noise = rng.integers(0, 256, (5, 3, 16), np.uint8).view(np.float32)
    t = gt.asarray(noise, Quaternion, device=device)
    data = {
        "view": t.T[::-1],
        "one": t[0, 0],
        "none": t[:0],
        "__metadata__": t.w,
        "a": {"b": t},
        "a.b": t.x,
    }
    gt.save(path, data)
    loaded = gt.load(str(path), device=device)
    assert plain(loaded) == plain(data)
    loaded["one"][...] = 0
    huge = gt.tensor([7**9000], Object(int))
    gt.save(path, huge)
    assert gt.load(path).tolist() == huge.tolist()


def test_other_programs_can_open_it(path):
    layer = gt.nn.Linear(2, 3, algebra=Quaternion)
    gt.save(path, {"model": layer.state_dict()})
    assert (safetensors.torch.load_file(path)["model.weight"].numpy() == layer.weight.numpy()).all()


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    gt.save(path, gt.ones(2))
    before = path.read_bytes()
    for data, error in (({"f": print}, TypeError), (gt.ones(1, Object(complex)), gt.AlgebraError)):
        with pytest.raises(error, match="save"):
            gt.save(path, data)
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError, match="Bad file"):
        gt.save(path, gt.zeros(9))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_killed_save_leaves_the_old_file(path):
    gt.save(path, gt.ones(2))
    code = "import os, sys, gentensor as gt; os.fsync = lambda _: os._exit(9)"
    code += "; gt.save(sys.argv[1], gt.zeros(9))"
    assert subprocess.run([sys.executable, "-c", code, path], cwd=ROOT).returncode == 9
    assert gt.load(path).tolist() == [1, 1]


def test_saving_keeps_a_link_and_the_permissions(path):
    gt.save(path, gt.ones(2))
    path.chmod(0o640)
    link = path.with_name("latest")
    link.symlink_to(path)
    gt.save(link, gt.zeros(1))
    assert (link.is_symlink(), path.stat().st_mode & 0o777, gt.load(path).tolist()) == (
        True,
        0o640,
        [0],
    )


def test_an_algebra_is_known_by_what_it_computes(path):
    gt.save(path, gt.ones(2, by_table("Plane", clifford_table(-1))))
    again = by_table("Plane", clifford_table(-1))
    assert gt.load(path, algebras=[again]).algebra is again[gt.float64]
    with pytest.raises(gt.AlgebraError, match=r"'Plane' is unknown.*algebras="):
        gt.load(path)
    with pytest.raises(gt.AlgebraError, match="has changed since the file was saved: its product"):
        gt.load(path, algebras=[by_table("Plane", clifford_table(1))])


@pytest.mark.parametrize("change", ["a variable", "a method"])
def test_a_file_describes_an_algebra_as_it_is_when_saved(change, path):
    settings = {"gain": 2}

    class Scaled(gt.Algebra):
        value: gt.Scalar

        def __mul__(self, other):
            return Scaled(settings["gain"] * self.value * other.value)

    t, earlier = gt.tensor([5.0], Scaled), path.with_name("earlier")
    gt.save(earlier, t)
    if change == "a variable":
        settings["gain"] = 3
    else:
        Scaled.__mul__ = lambda self, other: Scaled(3 * self.value * other.value)
    gt.save(path, t)
    loaded = gt.load(path, algebras=[Scaled])
    assert (loaded * loaded).numpy().tolist() == [75]
    with pytest.raises(gt.AlgebraError, match="has changed since the file was saved: its product"):
        gt.load(earlier, algebras=[Scaled])


def test_objects_keep_their_own_zero_and_one(path):
    algebras = [Object(str, zero="", one="1"), Object(str, zero="0", one="1")]
    algebras += [Object(str, zero="", one=""), Object(int, one=-1), Object(int)]
    gt.save(path, [gt.ones(1, algebra) for algebra in algebras])
    loaded = gt.load(path, algebras=[algebras[1], algebras[0], algebras[3]])
    assert [t.algebra for t in loaded] == algebras
    with pytest.raises(gt.AlgebraError, match=r"Object\(str, zero='', one='1'\) is unknown"):
        gt.load(path)


def test_an_algebra_of_bits_is_sampled_over_its_integers(path):
    def bits(product):
        class Bits(gt.Algebra):
            value: gt.Scalar

            def __mul__(self, other):
                return Bits(product(self.value, other.value))

        return Bits

    gt.save(path, gt.tensor([5], bits(operator.and_)[gt.int32]))
    assert gt.load(path, algebras=[bits(operator.and_)]).numpy().tolist() == [5]
    with pytest.raises(gt.AlgebraError, match="has changed"):
        gt.load(path, algebras=[bits(operator.xor)])


def rewritten(content, key, change):
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    metadata[f"gentensor.{key}"] = change(metadata[f"gentensor.{key}"])
    listed = metadata["gentensor.algebras"] + metadata["gentensor.contents"]
    metadata["gentensor.crc32"] = str(zlib.crc32(listed.encode()))
    return safetensors.numpy.save(safetensors.numpy.load(content), metadata)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b[:-1], "truncated"),
        (lambda b: b[:20], "truncated"),
        (lambda b: b"", "truncated"),
        (lambda b: pickle.dumps([1] * 99), "no safetensors file"),
        (lambda b: b[:-1] + b"!", "checksum"),
        (lambda b: b.replace(b"F64", b"I64"), "checksum"),
        (lambda b: b.replace(b"result", b"resulT"), "checksum"),
        (lambda b: b + b" ", "do not fill it"),
        (lambda b: b.replace(b"gentensor.version", b"gentensor_version"), "damaged"),
        (lambda b: b.replace(b"__metadata__", b"__metadata_!"), "damaged"),
        (lambda b: b.replace(b"[3,4]", b"[4,4]"), "does not fit its bytes"),
        (lambda b: rewritten(b, "contents", lambda _: '{"value": 1}'), "not list the array"),
        (lambda b: rewritten(b, "contents", lambda _: '{"set": []}'), "holds a 'set'"),
        (lambda b: rewritten(b, "version", lambda _: "3"), "format version 3"),
        (lambda b: rewritten(b, "contents", lambda _: "[]"), "damaged"),
        (
            lambda b: rewritten(b, "contents", lambda text: text.replace("[3]", "[4]")),
            "cannot hold",
        ),
        (
            lambda b: rewritten(b, "algebras", lambda text: text.replace("Quaternion", "this.s")),
            "unknown",
        ),
    ],
)
def test_files_that_cannot_be_loaded(damage, message, path):
    gt.save(path, gt.ones(3, Quaternion))
    path.write_bytes(damage(path.read_bytes()))
    error = gt.AlgebraError if message == "unknown" else ValueError
    with pytest.raises(error, match=f"{path.name}: .*{message}"):
        gt.load(path)
    assert "this" not in sys.modules
