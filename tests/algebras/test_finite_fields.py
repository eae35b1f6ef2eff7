"""Fields of prime power order, against SymPy's polynomials."""

import itertools
import operator
import pickle

import numpy as np
import pytest
import sympy
from sympy.ntheory import digits
from sympy.polys import galoistools

import gentensor as gt
from gentensor.algebras import GF, Quaternion, toolkit
from gentensor.algebras.conway import CONWAY

AES, NINE = GF(2**8, 0x11B), GF(9)
FIELDS = [
    NINE,
    AES,  # In it, x is not primitive.
    GF(5**3, 5**3 + 5 + 1),
    GF(2**32, 0x1_0000_008D),
    GF(65521**2, 65521**2 + 65504),
    GF(257**3, 257**3 + 257 + 1),
]


def coefficients(number, p):
    return galoistools.gf_strip(digits(int(number), p)[1:])


def oracle(field, name):
    """SymPy's `gf_add`, `gf_sub` or `gf_mul`, on arrays of values."""
    p = field.characteristic

    def each(a, b):
        whole = getattr(galoistools, name)(coefficients(a, p), coefficients(b, p), p, sympy.ZZ)
        rest = galoistools.gf_rem(whole, coefficients(field.polynomial, p), p, sympy.ZZ)
        return sum(int(c) * p**k for k, c in enumerate(rest[::-1]))

    return np.frompyfunc(each, 2, 1)


def values_of(field, rng):
    edges = [0, 1, field.characteristic - 1, field.characteristic, field.order - 1]
    return np.array([*edges, *rng.integers(1, field.order, 6)])


@pytest.mark.parametrize("field", FIELDS, ids=repr)
def test_kernels(field, device, rng):
    a = values_of(field, rng)
    x = gt.tensor(a, field, device=device)

    def operations(a, b, unit):
        return a + b, a - b, a * b, gt.inverse(unit)

    units = np.maximum(a, 1)
    *found, inverses = gt.map(operations, x[:, None], x, gt.tensor(units, field, device=device))
    for result, name in zip(found, ["gf_add", "gf_sub", "gf_mul"], strict=True):
        assert result.numpy().tolist() == oracle(field, name)(a[:, None], a).tolist()
    assert (oracle(field, "gf_mul")(inverses.numpy()[0], units) == 1).all()


@pytest.mark.parametrize(
    "field", [*FIELDS, GF(3**10), GF(251**2), GF(2**17, 0x20009), GF(3**20, 3**20 + 34)], ids=repr
)
def test_elements(field, rng):
    add, multiply = oracle(field, "gf_add"), oracle(field, "gf_mul")
    for a, b in itertools.pairwise(values_of(field, rng).tolist()):
        x, y = field(a), field(b)
        assert ((x + y).value, (x * y).value) == (add(a, b), multiply(a, b))
        assert (add((-x).value, a), multiply((x / y).value, b)) == (0, a)
    with pytest.raises(ZeroDivisionError, match=r"zero has no inverse in GF\("):
        field(1) / field(0)


def conway(p, m):
    """From the definition. That of degree 1 has the least primitive root."""
    if m == 1:
        return [1, -sympy.primitive_root(p) % p]
    units = p**m - 1
    subfields = [
        (conway(p, 1) if d == 1 else coefficients(CONWAY[p][d - 2], p), units // (p**d - 1))
        for d in sympy.divisors(m)[:-1]
    ]
    for rest in itertools.product(range(p), repeat=m - 1):
        signed = (1, *rest, sympy.primitive_root(p))  # The root's norm is the last.
        f = [(-1) ** k * c % p for k, c in enumerate(signed)]

        def power(n, f=f):
            return galoistools.gf_pow_mod([1, 0], n, f, p, sympy.ZZ)

        if (
            not any(galoistools.gf_compose_mod(g, power(n), f, p, sympy.ZZ) for g, n in subfields)
            and all(power(units // r) != [1] for r in sympy.primefactors(units))
            and power(units) == [1]
        ):
            return f
    raise AssertionError("no polynomial fits the subfields")


def test_the_default_polynomials_are_conways():
    orders = [(p, m) for p in sympy.primerange(257) for m in range(2, 17) if p**m <= 2**16]
    assert orders == [(p, m + 2) for p in CONWAY for m in range(len(CONWAY[p]))]
    for p, m in orders:
        assert coefficients(CONWAY[p][m - 2], p) == conway(p, m), (p, m)


@pytest.mark.parametrize(("p", "m"), [(2, 6), (3, 4), (5, 2)])
def test_just_the_irreducible_polynomials_make_fields(p, m):
    for polynomial in range(p**m, 2 * p**m):
        if galoistools.gf_irreducible_p(coefficients(polynomial, p), p, sympy.ZZ):
            assert GF(p**m, polynomial).polynomial == polynomial
        else:
            with pytest.raises(gt.AlgebraError, match=f"has factors modulo {p}"):
                GF(p**m, polynomial)


def test_names():
    assert GF(9, 17) is GF(np.int8(9), polynomial=np.uint8(17)) is NINE
    assert GF(7, 7 + 4) is GF(7)
    assert [repr(NINE(5)), repr(AES)] == ["GF(3**2)(5)", "GF(2**8, 283)"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GF(9, 9 + 2), r"11, which is x\^2 \+ 2, has factors"),
        (lambda: GF(9, 2 * 9 + 2), "monic and of degree 2.* from 9 to 17; got 20"),
        (lambda: GF(9, [1, 2, 2]), "is a whole number"),
        (lambda: GF(7, 0), "from 7 to 13"),
        (lambda: GF(3**11), "pass an irreducible one"),
        (lambda: GF(2**33, 2**33 + 0x4B), r"up to 2\*\*32"),
        (lambda: gt.ones(1, AES) + gt.ones(1, GF(2**8)), r"GF\(2\*\*8, 283\)"),
        (lambda: toolkit.lookup([0.5], 0), "a row of one or more integers"),
        (lambda: gt.map(lambda x: toolkit.lookup([1], x), gt.ones(1)), "integer as its index"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(gt.AlgebraError, match=message):
        make()


@pytest.mark.parametrize("algebra", [*FIELDS[:2], *FIELDS[3:5], Quaternion[NINE]], ids=repr)
def test_files_and_pickles(algebra, tmp_path):
    t = gt.random.integers(5, algebra, high=9)
    gt.save(tmp_path / "t.safetensors", {"t": t})
    for again in (gt.load(tmp_path / "t.safetensors")["t"], pickle.loads(pickle.dumps(t))):
        assert again.algebra is algebra
        assert again.tolist() == t.tolist()


def test_matrices_over_an_odd_field(device, rng):
    add, multiply = oracle(NINE, "gf_add"), oracle(NINE, "gf_mul")
    lower, upper = np.tril(rng.integers(1, 9, (5, 5))), np.triu(rng.integers(1, 9, (5, 5)))
    a = gt.tensor(lower, NINE, device=device) @ gt.tensor(upper, NINE, device=device)
    assert a.numpy().tolist() == add.reduce(multiply(lower[..., None], upper), 1).tolist()
    assert (
        add.reduce(multiply(a.numpy()[..., None], gt.linalg.inv(a).numpy()), 1) == np.eye(5)
    ).all()
    swapped = gt.linalg.det(gt.linalg.swap_rows(a, 0, 1)).item().value
    assert add(swapped, multiply.reduce([*lower.diagonal(), *upper.diagonal()])) == 0


def test_quaternions_over_an_odd_field():
    i, j, k = gt.tensor(np.eye(4, dtype=int)[1:] * 3, Quaternion[NINE])  # Each is scaled by x.
    assert operator.mul(i, j * k).numpy().tolist() == [5, 0, 0, 0]  # -x^3 is x + 2.


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_a_lookup_stays_inside_its_table(dtype, device):
    table = np.arange(-150, 150) * 2**55
    indices = np.array([0, 1, 127, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    found = gt.map(lambda i: toolkit.lookup(table, i), gt.tensor(indices, device=device))
    assert found.tolist() == [table[min(max(i, 0), 299)] for i in indices.tolist()]
