"""What comes back from a file, be it gentensor's or another library's."""

import collections
import json
import math
import pickle
import struct
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import gentensor as gt
from gentensor._files import arrays, contents, identities
from gentensor.algebras import GF, Complex, DoubleDouble, Quaternion
from tests.gentensor._files.test_files import rewritten


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.safetensors"


def round_trip(path, data, **options):
    """The data loaded again, from a file that safetensors opens and whose JSON is all valid."""
    gt.save(path, data)
    with safetensors.safe_open(path, "numpy") as file:
        for text in file.metadata().values():
            json.loads(text, parse_constant=pytest.fail)
    return gt.load(path, **options)


def test_floats_keep_their_bits_in_valid_json(path):
    floats = [math.inf, -math.inf, math.nan, -math.nan, -0.0, 5e-324, 0.1]
    loaded = round_trip(path, {"best": floats, "text": "inf", "NaN": (math.inf,)})
    assert struct.pack("7d", *loaded["best"]) == struct.pack("7d", *floats)
    assert (loaded["text"], loaded["NaN"]) == ("inf", (math.inf,))


def test_the_old_spelling_of_infinity_still_opens(path):
    gt.save(path, 0)
    old = '{"list": [{"value": Infinity}, {"value": -Infinity}, {"value": NaN}]}'
    path.write_bytes(rewritten(path.read_bytes(), "contents", lambda _: old))
    assert repr(gt.load(path)) == "[inf, -inf, nan]"


def test_samples_of_an_algebra_may_be_infinite(path):
    def ray(choose):
        class Ray(gt.Algebra):
            start: gt.Scalar
            end: gt.Scalar

            @classmethod
            def example(cls, start, end):
                return cls(start, math.inf)

            def __add__(self, other):
                return Ray(choose(self.start, other.start), gt.minimum(self.end, other.start))

        return Ray

    algebra = ray(gt.maximum)
    loaded = round_trip(path, gt.tensor([1, 2], algebra), algebras=[algebra])
    assert loaded.numpy().tolist() == [1, 2]
    assert b'\\"inf\\"' in path.read_bytes()
    with pytest.raises(gt.AlgebraError, match="has changed"):
        gt.load(path, algebras=[ray(gt.minimum)])


@pytest.mark.parametrize(
    "value",
    [
        True,
        None,
        2**64 + 1,
        pytest.param(-(7**9000), id="huge"),
        "\udc80\0é",
        np.float64(0.1),
        np.float32(0.1),
        np.float16(0.1),
        np.uint64(2**64 - 1),
        np.True_,
        np.complex64(1 + 2j),
        Quaternion(1.0, 2.0, 3.0, 0.1),
        GF(7)(3),
        DoubleDouble(Fraction(1, 3)),
    ],
    ids=ascii,
)
def test_a_single_value_keeps_its_type(value, path):
    (loaded,) = round_trip(path, [value])
    assert type(loaded) is type(value)
    assert loaded == value


def test_keys_keep_their_types_and_order(path):
    keys = [2, "2", True, "True", "", "tensor", "\udc80", 2**70, "__metadata__"]
    loaded = round_trip(path, {key: gt.tensor(n) for n, key in enumerate(keys)})
    assert repr(list(loaded)) == repr(keys)
    assert [t.item() for t in loaded.values()] == list(range(len(keys)))


def test_a_named_tuple_keeps_its_fields(path):
    best = collections.namedtuple("Best", "step loss")(3, 0.5)
    loaded = round_trip(path, collections.OrderedDict(b=best, a=collections.Counter("xx")))
    assert list(loaded.items()) == [("b", best), ("a", {"x": 2})]
    assert (loaded["b"].step, loaded["b"].loss) == (3, 0.5)
    assert repr(pickle.loads(pickle.dumps(loaded["b"]))) == "Best(step=3, loss=0.5)"


def test_a_rate_computed_by_numpy_loads_into_an_optimiser(path):
    weights = [gt.ones(2, requires_grad=True)]
    resumed = gt.optim.Adam(weights)
    saved = {**resumed.state_dict(), "lr": np.sqrt(0.25)}
    resumed.load_state_dict(round_trip(path, saved))
    assert resumed.state_dict()["lr"] == 0.5


def endless():
    data = {"a": []}
    data["a"].append(data)
    return data


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({math.inf: 1}, TypeError, "keys to save must be strings or integers"),
        ({"s": {1}}, TypeError, "the set at 's'"),
        ([Fraction(1, 3)], TypeError, "the Fraction at '0'"),
        ([np.array([Fraction(1, 3)])], TypeError, "would be rounded"),
        ([Complex(Fraction(1, 3), 0)], TypeError, "would be rounded"),
        ([Complex(2**60 + 1, 0)], TypeError, "would be rounded"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "no mask"),
        (endless(), ValueError, "contains itself"),
    ],
)
def test_data_that_would_not_come_back_is_refused(data, error, message, path):
    with pytest.raises(error, match=message):
        gt.save(path, data)
    assert not list(path.parent.iterdir())


def test_a_header_too_long_to_load_is_not_written(path, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_HEADER_BYTES", 1000)
    with pytest.raises(ValueError, match="make tensors of long lists"):
        gt.save(path, [0.5] * 100)
    assert not list(path.parent.iterdir())


VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "backward": lambda x: x[::-1, ::2],
    "one long row": lambda x: x.reshape(1, -1),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("piece", [8, 100, 1000])
def test_arrays_are_written_in_pieces(piece, view, path, device, monkeypatch, rng):
    monkeypatch.setattr(arrays, "PIECE_BYTES", piece)
    x = rng.normal(size=(7, 11)) + 1j * rng.normal(size=(7, 11))
    flags = np.array([True, False, True])
    loaded = round_trip(path, {"flags": flags, "x": VIEWS[view](gt.tensor(x, device=device))})
    np.testing.assert_array_equal(loaded["x"].numpy(), VIEWS[view](x), strict=True)
    theirs = safetensors.numpy.load_file(path)
    np.testing.assert_array_equal(theirs["x"] @ [1, 1j], VIEWS[view](x))
    np.testing.assert_array_equal(theirs["flags"], flags, strict=True)


def test_the_work_of_a_save_does_not_grow_with_the_tensors_before(path, monkeypatch):
    """Each name is compared with few others, and each algebra is sampled once."""
    counts, name_of, describe = collections.Counter(), contents._name, identities.describe

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            counts["comparisons"] += 1
            return str.__eq__(self, other)

    def counted(family, scalar, number_of):
        counts["descriptions"] += 1
        return describe(family, scalar, number_of)

    monkeypatch.setattr(contents, "_name", lambda keys: Name(name_of(keys)))
    monkeypatch.setattr(identities, "describe", counted)
    gt.save(path, [gt.ones(1, Quaternion)] * 500)
    assert 500 <= counts["comparisons"] <= 5 * 500
    assert counts["descriptions"] == 1


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("view", VIEWS)
def test_neither_saving_nor_loading_makes_a_second_copy(view, path):
    t = VIEWS[view](gt.asarray(np.ones((2000, 2000))))
    size, spare = 8 * t.size, 3 * arrays.PIECE_BYTES
    assert peak_bytes(lambda: gt.save(path, t)) < spare
    assert size <= peak_bytes(lambda: gt.load(path)) < size + spare


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_a_foreign_file_is_a_dict_of_tensors(shape, path, device, rng):
    names = ["bool", "float32", "float64", "complex64"]
    names += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    given = {f"a.{name}": np.array(rng.integers(0, 99, shape) * 1.25, name) for name in names}
    given["a.complex64"] *= 1 + 2j
    safetensors.numpy.save_file(given, path, {"format": "pt"})
    loaded = gt.load(path, device=device)
    assert loaded.keys() == given.keys()
    for name, t in loaded.items():
        assert t.device == gt.zeros((), device=device).device
        np.testing.assert_array_equal(t.numpy(), given[name], strict=True)
        t[...] = 0


@pytest.mark.parametrize(
    "name",
    [
        "float16",
        "bfloat16",
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e4m3fnuz",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
    ],
)
def test_every_narrow_float_widens_exactly(name, path, monkeypatch):
    monkeypatch.setattr(arrays, "PIECE_BYTES", 1000)
    dtype = getattr(torch, name)
    codes = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").reshape(16, -1)
    every = torch.from_numpy(codes).view(dtype)
    safetensors.torch.save_file({"w": every, "one": every[3, 9].clone()}, path)
    loaded, expected = gt.load(path), every.float().numpy()
    np.testing.assert_array_equal(loaded["w"].numpy(), expected, strict=True)
    assert (np.signbit(loaded["w"].numpy()) == np.signbit(expected))[expected == 0].all()
    assert loaded["one"].tolist() == expected[3, 9]


def write_by_hand(path, dtype, shape, data):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"w": entry}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def test_odd_foreign_files(path):
    safetensors.numpy.save_file({}, path)
    assert gt.load(path) == {}
    write_by_hand(path, "BOOL", [3], b"\0\2\xff")
    assert gt.load(path)["w"].numpy().tobytes() == b"\0\1\1"
    write_by_hand(path, "F4", [2], b"\0")
    with pytest.raises(ValueError, match="'w' has the dtype 'F4'"):
        gt.load(path)
    for shape in ([2**60], [-1, -1], [1.0]):
        write_by_hand(path, "U8", shape, b"\0")
        with pytest.raises(ValueError, match="does not fit its bytes"):
            gt.load(path)
