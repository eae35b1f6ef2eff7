"""Transforms over finite fields and rings, against sums of Python's integers and elements."""

import numpy as np
import pytest
import sympy

import gentensor as gt
from gentensor.algebras import GF, Mod, Quaternion
from tests.gentensor.fft.users import Clock

P = 998244353


def by_sums(x, root, modulus, ks):
    return [sum(int(v) * pow(root, j * k, modulus) for j, v in enumerate(x)) % modulus for k in ks]


def some(n):
    return sorted({*range(min(n, 5)), n // 3, n // 2, n - 1})


@pytest.mark.parametrize(
    ("p", "lengths"), [(P, [1, 2, 16, 17, 17 * 8, 4096]), (2**61 - 1, [2, 11, 151, 2 * 331])]
)
def test_the_default_root_is_a_power_of_the_smallest_primitive_element(device, rng, p, lengths):
    for n in lengths:
        x, root = rng.integers(p, size=n), pow(sympy.primitive_root(p), (p - 1) // n, p)
        t = gt.tensor(x, GF(p), device=device)
        found = gt.fft.fft(t)
        assert found.numpy()[some(n)].tolist() == by_sums(x, root, p, some(n))
        assert (gt.fft.ifft(found) == t).all()


@pytest.mark.parametrize(
    ("field", "primitive", "n"),
    [(GF(2**8, 0x11B), 3, 3 * 17), (GF(2**13), 2, 8191), (GF(3**5), 3, 2 * 11), (GF(7**2), 7, 16)],
    ids=str,
)
def test_extension_fields(rng, field, primitive, n):
    """Modulo the polynomial of AES, x is not primitive, and x + 1 is."""
    order = field.order
    t, root = gt.tensor(rng.integers(order, size=n), field), field(primitive) ** ((order - 1) // n)
    found = gt.fft.fft(t)
    for k in (1, n - 2):
        powers = gt.cumprod(gt.full(n, root**k, field)) * root ** (n - k)
        assert found[k].item() == (t * powers).sum().item()
    assert (gt.fft.ifft(found) == t).all()


def test_the_generator_is_not_taken_for_a_root_of_order_n():
    t = gt.tensor([0, 1, 0, 0], GF(P))
    assert gt.fft.fft(t)[1].item() == GF(P)(pow(3, (P - 1) // 4, P))
    for root in (3, P - 1, 1, 0):
        with pytest.raises(ValueError, match="principal root of unity of order 4"):
            gt.fft.fft(t, root=root)


def test_ifft_takes_the_forward_root_and_norm(rng):
    x, root = rng.integers(P, size=16), pow(3, 5 * (P - 1) // 16, P)
    found = gt.fft.fft(t := gt.tensor(x, GF(P)), root=root, norm="forward")
    assert (16 * found).numpy().tolist() == by_sums(x, root, P, range(16))
    assert (gt.fft.ifft(found, root=GF(P)(root), norm="forward") == t).all()


def test_a_ring_needs_a_principal_root(rng):
    t = gt.tensor(x := rng.integers(65, size=4), Mod(65))
    assert gt.fft.fft(t, root=8).numpy().tolist() == by_sums(x, 8, 65, range(4))
    assert gt.fft.ifft(gt.fft.fft(t, root=8), root=8).numpy().tolist() == x.tolist()
    with pytest.raises(ValueError, match="principal root"):
        gt.fft.fft(t, root=31)  # Its order is 4, but modulo 5 it is 1.
    with pytest.raises(gt.AlgebraError, match="no default root"):
        gt.fft.fft(t)
    with pytest.raises(gt.AlgebraError, match="the sum of 2 ones has no `inverse`"):
        gt.fft.ifft(gt.ones(2, Mod(8)), root=7)


def test_a_vector_space_takes_the_root_of_its_scalars(rng):
    x = rng.integers(P, size=(2, 4))
    found = gt.fft.fft(t := gt.tensor(x, Quaternion[GF(P)]))
    assert found.numpy().tolist() == (np.array([x[0] + x[1], x[0] - x[1]]) % P).tolist()
    assert (gt.fft.ifft(found) == t).all()


@pytest.mark.parametrize("n", [2, 2 * 263])
def test_a_users_field(rng, n):
    x, root = rng.integers(1579, size=n), pow(3, 1578 // n, 1579)
    found = gt.fft.fft(t := gt.tensor(x, Clock), root=root)
    assert found.numpy()[some(n)].tolist() == by_sums(x, root, 1579, some(n))
    assert (gt.fft.ifft(found, root=Clock(root)) == t).all()


def test_an_algebra_may_give_its_own_default_root(monkeypatch):
    monkeypatch.setattr(
        Clock, "root_of_unity", classmethod(lambda cls, n: cls(1578)), raising=False
    )
    assert gt.fft.fft(gt.tensor([5, 3], Clock)).numpy().tolist() == [8, 2]
    with pytest.raises(ValueError, match="principal root of unity of order 3"):
        gt.fft.fft(gt.ones(3, Clock))


def test_a_length_is_refused_before_any_padding():
    with pytest.raises(ValueError, match=f"order {10**15}, as that does not divide"):
        gt.fft.fft(gt.ones(1, GF(P)), 10**15)
    with pytest.raises(gt.ShapeError, match=r"no prime factor above 2\*\*31"):
        gt.fft.fft(gt.ones(1, GF(P)), 10**15 + 37)


def test_what_a_field_lacks_is_named():
    with pytest.raises(ValueError, match="order 5, as that does not divide 998244352"):
        gt.fft.fft(gt.ones(5, GF(P)))
    with pytest.raises(gt.AlgebraError, match="norm='ortho' divides by a real square root"):
        gt.fft.fft(gt.ones(2, GF(P)), norm="ortho")
