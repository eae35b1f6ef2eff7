"""Files and pickles of algebras with structured fields, and of subspaces."""

import copy
import json
import pickle

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import gentensor as gt
from gentensor.algebras import GF, Clifford, Complex, DoubleDouble, Dual, Quaternion, Trivector
from tests.declared import Matrix2
from tests.gentensor._files.test_files import rewritten
from tests.gentensor.test_processes import python
from tests.structured import AWKWARD_BITS, Best, Crowded, Jet, Pose

Upper = gt.subspace(Matrix2, Matrix2._names[:2])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.safetensors"


def metadata(path, key):
    with safetensors.safe_open(path, "np") as file:
        return json.loads(file.metadata()[f"gentensor.{key}"])


def declared(name, methods=(), **fields):
    return type(Best)(name, (gt.Algebra,), {"__annotations__": fields, **dict(methods)})


def crowded(scalar):
    rows = [
        Crowded(n % 2 == 0, n, (-128, 127, n), Best(-n, int(via)), 0x7C01 + n)
        for n, via in enumerate(AWKWARD_BITS)
    ]
    return gt.tensor(rows, Crowded[scalar]), rows


@pytest.mark.parametrize(
    "scalar", [gt.float64, gt.float32, gt.float16, gt.bfloat16, gt.int8, DoubleDouble, Dual]
)
def test_integer_fields_come_back_exactly(scalar, path):
    t, rows = crowded(scalar)
    data = {"whole": t, "strided": t.reshape(2, 5).T[::-2], "one": t[6], "none": t[:0]}
    gt.save(path, data)
    for found in (gt.load(path, algebras=[Crowded]), pickle.loads(pickle.dumps(data))):
        for name, saved in data.items():
            assert (found[name].algebra, found[name].shape) == (saved.algebra, saved.shape)
            assert found[name].tolist() == saved.tolist()
        assert [x.best.via for x in found["whole"].tolist()] == AWKWARD_BITS.tolist()
        assert [x.small for x in found["whole"].tolist()] == [x.small for x in rows]


def test_they_are_saved_from_and_loaded_onto_a_device(path, device):
    gt.save(path, gt.from_fields(Best, cost=0.5, via=AWKWARD_BITS).to(device)[::-1])
    found = gt.load(path, algebras=[Best], device=device)
    assert found.device == device
    assert found.via.tolist() == AWKWARD_BITS[::-1].tolist()


def test_other_readers_see_bytes_that_the_metadata_describes(path):
    gt.save(path, crowded(gt.float32)[0])
    array = safetensors.numpy.load_file(path)["tensor"]
    assert array.dtype == np.uint8
    records = array.view(np.dtype(metadata(path, "contents")["record"]))[:, 0]
    assert records["best.via"].tolist() == AWKWARD_BITS.tolist()
    assert records["weight"].dtype == np.float32
    assert records["weight"].tolist() == [*range(10)]
    assert records["small[0]"].tolist() == [-128] * 10


@pytest.mark.parametrize(
    ("algebra", "given"),
    [
        (Pose[gt.float32], [Pose]),
        (Jet[DoubleDouble], [Jet]),
        (Jet[GF(7)], [Jet[GF(7)]]),
        (Complex[Jet], [Jet]),
        (gt.subspace(Quaternion, ["z"]), []),
        (Clifford(3, 0, 1).graded(0, 2)[gt.float32], []),
        (Dual[Clifford(3).graded(1)], []),
        (Clifford(3).graded(1)[gt.int32], []),
        (Clifford(5, 2, 1).graded(1), []),
        (Upper, [Matrix2]),
        (Upper, [Upper]),
        (Matrix2, [Upper]),
    ],
    ids=repr,
)
def test_round_trips(algebra, given, path):
    t = gt.random.integers((3, 2), algebra, low=1, high=7)
    gt.save(path, t)
    for found in (gt.load(path, algebras=given), pickle.loads(pickle.dumps(t)), copy.deepcopy(t)):
        assert found.algebra is t.algebra
        assert found.tolist() == t.tolist()


def test_single_elements_come_back(path):
    data = [Best(0.5, 2**63 - 1), Jet([1.0, 2, 3, 4, 5]), Clifford(3).graded(1)(1.0, 2.0, 3.0)]
    gt.save(path, data)
    for found in (gt.load(path, algebras=[Best, Jet]), pickle.loads(pickle.dumps(data))):
        assert found == data
        assert [*map(type, found)] == [*map(type, data)]


def test_a_new_process_finds_the_subspaces_of_built_in_algebras(path):
    t = gt.tensor([[1.0, 2, 3]], Clifford(3).graded(2))
    gt.save(path, t)
    script = (
        "import pickle, sys, gentensor as gt\n"
        "a, b = gt.load(sys.argv[1]), pickle.load(sys.stdin.buffer)\n"
        "print(a.algebra, a.algebra is b.algebra, b.numpy())"
    )
    printed = python("-c", script, str(path), input=pickle.dumps(t)).stdout.decode()
    assert printed.strip() == f"{t.algebra} True [[1. 2. 3.]]"


def test_a_users_subspace_needs_its_whole(path):
    gt.save(path, gt.zeros(2, Upper))
    with pytest.raises(gt.AlgebraError, match="algebra 'Matrix2' is unknown here"):
        gt.load(path)


def test_version_2_is_written_only_where_it_is_needed(path):
    class Count(gt.Algebra):
        value: gt.int32
        scalar = gt.int32

    flat = [gt.ones(2, Dual[Clifford(2)]), gt.ones(2, Matrix2), gt.tensor([3], Count)]
    gt.save(path, flat)
    assert metadata(path, "version") == 1
    for algebra in (Pose, Jet, Best, Clifford(2).graded(0)):
        gt.save(path, [*flat, gt.ones(2, algebra)])
        assert metadata(path, "version") == 2


@pytest.mark.parametrize(
    ("then", "now", "words"),
    [
        (gt.int64, gt.int32, "held int64, and now holds int32"),
        (gt.int64, gt.Scalar, "held int64, and now holds Scalar"),
        (gt.Scalars[3], gt.Scalars[4], "held a tuple of 3 Scalar, and now holds a tuple of 4"),
        (gt.Scalars[3], Trivector, r"held a tuple of 3 Scalar, and now holds Trivector\[Scalar\]"),
        (Complex, Dual, r"held Complex\[Scalar\], and now holds Dual\[Scalar\]"),
        (gt.Scalar, gt.Scalars[1], "held Scalar, and now holds a tuple of 1 Scalar"),
        (Clifford(3).graded(1), Clifford(3).graded(2), r"were \['e1', 'e2', 'e3'\], and are"),
        (Clifford(3).graded(1), Clifford(2, 1).graded(1), r"held Clifford\(3, 0\).graded\(1\)"),
    ],
    ids=str,
)
def test_a_changed_field_is_noticed(then, now, words, path):
    before, after = (declared("Holder", first=gt.Scalar, second=kind) for kind in (then, now))
    gt.save(path, gt.random.integers(2, before[gt.float64], high=5))
    assert gt.load(path, algebras=[after, before]).algebra is before[gt.float64]
    with pytest.raises(gt.AlgebraError, match=f"Holder has changed .* its field second.* {words}"):
        gt.load(path, algebras=[after])


def test_a_change_inside_a_field_or_to_a_label_is_noticed(path):
    def holder(label):
        def product(a, b):
            return type(a)(a.cost * b.cost * 1e12, label(a.via, b.via))

        return declared(
            "Holder", part=declared("Part", {"__mul__": product}, cost=gt.Scalar, via=gt.int64)
        )

    gt.save(path, gt.tensor([[1.0, 2]], holder(gt.minimum)))
    assert gt.load(path, algebras=[holder(gt.minimum)]).part.via.tolist() == [2]
    with pytest.raises(gt.AlgebraError, match="in the Part of its field part, its product of"):
        gt.load(path, algebras=[holder(gt.maximum)])


def test_a_changed_whole_is_noticed(path):
    def numbers(square):
        class Numbers(gt.VectorSpace):
            re: gt.Scalar
            im: gt.Scalar

            def __mul__(self, o):
                re = self.re * o.re + square * self.im * o.im
                return Numbers(re, self.re * o.im + self.im * o.re)

        return Numbers

    gt.save(path, gt.tensor([2.0], gt.subspace(numbers(1), ["im"])))
    assert gt.load(path, algebras=[numbers(1)]).im.tolist() == [2]
    with pytest.raises(gt.AlgebraError, match=r"Numbers has changed .* its product"):
        gt.load(path, algebras=[numbers(-1)])


def test_a_field_of_version_1_becomes_an_integer_field_if_it_is_whole(path):
    """Release 0.1.0 ignored annotations, and so held an integer field in the others' scalar."""
    methods = {"__mul__": lambda a, b: type(a)(a.cost + b.cost, a.via + b.via)}
    before, after = (
        declared("Old", methods, cost=gt.Scalar, via=kind) for kind in (gt.Scalar, gt.int64)
    )
    gt.save(path, gt.tensor([[0.5, 7]], before))
    assert gt.load(path, algebras=[after]).tolist() == [after(0.5, 7)]
    gt.save(path, gt.tensor([[0.5, 7.5]], before))
    with pytest.raises(ValueError, match=r"Old\.via holds int64"):
        gt.load(path, algebras=[after])


def test_a_pickle_never_reads_numbers_as_bits_or_bits_as_numbers(monkeypatch):
    def define(kind):
        family = declared("Changing", {"__module__": __name__}, cost=gt.Scalar, via=kind)
        monkeypatch.setitem(globals(), "Changing", family)
        return family

    of_floats, of_integers = (
        pickle.dumps(gt.tensor([[0.5, 7]], define(kind))) for kind in (gt.Scalar, gt.int64)
    )
    assert pickle.loads(of_floats).via.tolist() == pickle.loads(of_integers).via.tolist() == [7]
    for kind, data in ((gt.Scalar, of_integers), (gt.uint64, of_integers), (Complex, of_floats)):
        define(kind)
        with pytest.raises(gt.AlgebraError, match=r"fields of Changing\[float64\] have changed"):
            pickle.loads(data)


@pytest.mark.parametrize(
    ("key", "old", "new", "message"),
    [
        ("contents", '"offsets": [0, 8]', '"offsets": [8, 0]', "cannot hold"),
        ("contents", '"dtype": "float64"', '"dtype": "float32"', "cannot hold"),
        ("contents", '"dtype": "float64"', '"dtype": "object"', "damaged"),
        ("contents", '"shape": [2]', '"shape": [4]', "cannot hold"),
        ("algebras", '"subspace_of": 1', '"subspace_of": 2', "damaged"),
        ("algebras", '"subspace_of": 1', '"subspace_of": 9', "damaged"),
    ],
)
def test_damaged_descriptions(key, old, new, message, path):
    gt.save(path, [gt.ones(2, Best), gt.zeros(1, gt.subspace(Complex, ["im"]))])
    path.write_bytes(rewritten(path.read_bytes(), key, lambda text: text.replace(old, new)))
    with pytest.raises(ValueError, match=message):
        gt.load(path, algebras=[Best])
