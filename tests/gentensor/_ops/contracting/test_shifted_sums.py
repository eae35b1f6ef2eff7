"""Sums and products of algebras that say how to shift them, against SciPy, mpmath and PyTorch."""

import math
import tracemalloc

import mpmath
import numpy as np
import pytest
import torch
from scipy.special import logsumexp

import gentensor as gt
from gentensor.algebras import DoubleDouble, LogSemiring
from gentensor.kernels.cpu import memory
from gentensor.testing import LawViolation, check_laws

INF = math.inf
SMALL, LARGE = (5, 7, 3), (37, 67, 41)
"""A product of the first sizes goes term by term, and one of the second through reals."""


def logs(array, device="cpu", scalar=gt.float32):
    return gt.tensor(array, LogSemiring[scalar], device=device, requires_grad=True)


def twin(t):
    return torch.tensor(t.detach().value.numpy(), dtype=torch.float64, requires_grad=True)


def their_matmul(a, b):
    """Without the shift, the gradient would carry the rounding error of a large result."""
    terms = a[..., None] + b[..., None, :, :]
    shift = terms.detach().amax(-2, keepdim=True)
    return (terms - shift).logsumexp(-2) + shift.squeeze(-2)


def compare(ours, theirs, *operands, tolerance=2e-6):
    """Float32 terms are rounded by their size, and so are their shares of a gradient."""
    twins = list(map(twin, operands))
    result, expected = ours(*operands).value, theirs(*twins)
    np.testing.assert_allclose(result.detach().numpy(), expected.detach(), tolerance, tolerance)
    cotangent = np.random.default_rng(1).normal(size=result.shape)
    result.backward(cotangent)
    expected.backward(torch.tensor(cotangent))
    for t, other in zip(operands, twins, strict=True):
        atol = 5 * tolerance * other.grad.abs().max().item()
        np.testing.assert_allclose(t.grad.value.numpy(), other.grad, rtol=0, atol=atol)


def numbers(rng, shape, spread):
    """Multiples of 1/64, whose sums float32 holds exactly."""
    return np.round(64 * spread * rng.normal(size=shape)) / 64


def matrices(rng, sizes, spread=1):
    return numbers(rng, sizes[:2], spread), numbers(rng, sizes[1:], spread)


@pytest.mark.parametrize("spread", [1, 30, 3000])
@pytest.mark.parametrize("sizes", [SMALL, LARGE])
def test_a_product_and_its_gradient(sizes, spread, rng, device):
    compare(gt.matmul, their_matmul, *(logs(x, device) for x in matrices(rng, sizes, spread)))


@pytest.mark.parametrize("spread", [1, 300, 3000])
def test_float64(spread, rng):
    a, b = (logs(x, scalar=gt.float64) for x in matrices(rng, LARGE, spread))
    compare(gt.matmul, their_matmul, a, b, tolerance=4e-15)


@pytest.mark.parametrize("mode", ["fast", "tf32"])
def test_no_precision_mode_rounds_the_reals(mode, rng, device):
    with gt.precision(mode):
        compare(gt.matmul, their_matmul, *(logs(x, device) for x in matrices(rng, LARGE)))


@pytest.mark.parametrize(
    ("left", "right"),
    [((3, 1, 29, 31), (2, 31, 23)), ((4, 29, 31), (31, 23)), ((31,), (31, 9)), ((9, 31), (31,))],
)
def test_batches_and_vectors(left, right, rng):
    def theirs(a, b):
        result = their_matmul(torch.atleast_2d(a), b if b.ndim > 1 else b[:, None])
        return result.reshape((a @ b).shape)

    compare(gt.matmul, theirs, logs(numbers(rng, left, 30)), logs(numbers(rng, right, 30)))


@pytest.mark.parametrize(
    ("subscripts", "theirs"),
    [
        ("bij,jbk->kbi", lambda a, b: their_matmul(a, b.transpose(0, 1)).permute(2, 0, 1)),
        ("bij,jbk->ki", lambda a, b: their_matmul(a, b.transpose(0, 1)).logsumexp(0).T),
        ("bij,jbk->b", lambda a, b: their_matmul(a, b.transpose(0, 1)).logsumexp((1, 2))),
    ],
)
def test_einsum(subscripts, theirs, rng):
    a, b = logs(numbers(rng, (3, 29, 31), 30)), logs(numbers(rng, (31, 3, 23), 30))
    compare(lambda a, b: gt.einsum(subscripts, a, b), theirs, a, b)


def their_conv(x, w, transposed, groups=1, **options):
    """Float64 has the range for the exponentials of these tests."""
    x, w = x.exp().permute(0, 3, 1, 2), w.exp().permute(3, 2, 0, 1)
    if transposed:
        result = torch.conv_transpose2d(x, w.transpose(0, 1), **options)
    else:
        result = torch.conv2d(x, w, groups=groups, **options)
    return result.log().permute(0, 2, 3, 1)


@pytest.mark.parametrize("spread", [1, 40])
@pytest.mark.parametrize(
    ("transposed", "options"),
    [
        (False, {"padding": 1}),
        (False, {"padding": 2, "stride": 2, "dilation": 2, "groups": 2}),
        (True, {"padding": 1, "stride": 2}),
    ],
)
def test_convolutions(transposed, options, spread, rng, device):
    x = logs(numbers(rng, (3, 11, 9, 8), spread), device)
    w = logs(numbers(rng, (3, 3, 8 // options.get("groups", 1), 18), spread), device)
    ours = gt.conv_transpose if transposed else gt.conv
    compare(
        lambda x, w: ours(x, w, **options),
        lambda x, w: their_conv(x, w, transposed, **options),
        x,
        w,
    )


@pytest.mark.parametrize("axis", [0, 1, (0, 2), None])
def test_plain_sums(axis, rng, device):
    axes = (0, 1, 2) if axis is None else axis
    x = logs(numbers(rng, (5, 301, 3), 300), device)
    compare(lambda x: x.sum(axis), lambda x: x.logsumexp(axes), x)


def test_a_long_float32_sum_keeps_its_small_terms():
    total = gt.full(1_000_000, 5000, LogSemiring[gt.float32]).sum().item().value
    assert total == np.float32(5000 + math.log(1e6))


def test_sums_of_nothing():
    a, b = logs(np.zeros((2, 0))), logs(np.zeros((0, 3)))
    assert a.sum(1).value.tolist() == [-INF] * 2
    assert (a @ b).value.tolist() == [[-INF] * 3] * 2
    (a @ b).value.sum().backward()
    assert (a.grad.shape, b.grad.shape) == ((2, 0), (0, 3))


@pytest.mark.parametrize("sizes", [SMALL, LARGE])
def test_infinities_and_nan_stay_in_their_own_results(sizes, rng, device):
    x, y = matrices(rng, sizes)
    x[0], x[1, 2], x[2, 3], x[3, ::2] = -INF, INF, math.nan, -INF
    y[2, 0], y[:, 1] = -INF, -INF
    a, b = logs(x, device), logs(y, device)
    result = (a @ b).value
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp.reduce(x[:, :, None] + y, 1)
    np.testing.assert_allclose(result.detach().numpy(), expected, 2e-6, 2e-6)

    is_finite = np.isfinite(expected)
    result.backward(is_finite.astype(np.float32))
    with np.errstate(invalid="ignore"):
        shares = np.where(is_finite[:, None], np.exp(x[:, :, None] + y - expected[:, None]), 0)
    np.testing.assert_allclose(a.grad.value.numpy(), shares.sum(2), 1e-5, 1e-6)
    np.testing.assert_allclose(b.grad.value.numpy(), shares.sum(0), 1e-5, 1e-6)


@pytest.mark.parametrize("sizes", [SMALL, LARGE])
def test_terms_that_equal_an_infinite_or_a_vast_result_share_its_gradient(sizes):
    x, depth = np.zeros(sizes[:2]), sizes[1]
    x[0], x[1, :2], x[2, :4] = -INF, INF, 1e30
    a = logs(x)
    (a @ logs(np.zeros(sizes[1:]))).value[:, 0].sum().backward()
    expected = np.full(x.shape, 1 / depth)
    expected[1:3] = (x[1:3] > 0) / np.array([[2], [4]])
    np.testing.assert_allclose(a.grad.value.numpy(), expected, 1e-6)


@pytest.mark.parametrize("sizes", [SMALL, LARGE])
def test_results_near_zero_keep_their_digits(sizes, device):
    x, y = np.full(sizes[:2], -200.0), np.full(sizes[1:], -200.0)
    x[0, :2], y[:2, 0] = (0, -30), (0, 0)  # log(1 + 1e-13)
    x[1, 2:4], y[2:4, 1] = (40, 0), (-100, 2.0**-10)  # The shifts are far above the result.
    result = (logs(x, device) @ logs(y, device)).detach().value.numpy()
    for n in (0, 1):
        with mpmath.workdps(60):
            expected = mpmath.log(sum(map(mpmath.exp, x[n] + y[:, n])))
        assert result[n, n] == pytest.approx(float(expected), rel=5e-6, abs=0)


def test_a_vast_cotangent_does_not_overflow(rng):
    x, y = matrices(rng, LARGE, 20)
    a, b = logs(x), logs(y)
    (a @ b).value.backward(np.full(LARGE[::2], 1e30))
    terms = x[:, :, None] + y
    expected = np.exp(terms - logsumexp(terms, 1, keepdims=True)).sum(2)
    np.testing.assert_allclose(a.grad.value.numpy() / 1e30, expected, 1e-5, 1e-6)


def test_double_words(rng):
    x, y = matrices(rng, LARGE, 200)
    result = (
        gt.tensor(x, LogSemiring[DoubleDouble]) @ gt.tensor(y, LogSemiring[DoubleDouble])
    ).value
    with mpmath.workdps(50):
        for column, found in zip(y.T, result[0].tolist(), strict=True):
            expected = mpmath.log(sum(map(mpmath.exp, x[0] + column)))
            assert abs(mpmath.mpf(found) / expected - 1) < 1e-30


def test_halves_and_mixed_scalars(rng):
    x, y = matrices(rng, LARGE)
    a, b = logs(x, scalar=gt.float16), logs(y, scalar=gt.float16)
    compare(gt.matmul, their_matmul, a, b, tolerance=1e-3)
    compare(
        lambda a: a.sum(1), lambda a: a.logsumexp(1), logs(x, scalar=gt.float16), tolerance=1e-3
    )
    compare(gt.matmul, their_matmul, logs(x), logs(y, scalar=gt.float64))


def test_another_product_than_the_algebras_own(rng):
    def ours(a, b):
        return gt.matmul(a, b, product=lambda x, y: LogSemiring(x.value - 2 * y.value))

    compare(ours, lambda a, b: their_matmul(a, -2 * b), *map(logs, matrices(rng, LARGE, 30)))


def three_derivatives(function, operands, gradients, sine):
    for _ in range(3):
        found = gradients(function, operands)
        yield found
        function = sum(sine(x).sum() for x in found)


def our_gradients(loss, operands):
    for t in operands:
        t.grad = None
    loss.backward(create_graph=True)
    return [t.grad.value for t in operands]


@pytest.mark.parametrize(
    ("ours", "theirs", "shapes", "spread"),
    [
        (gt.matmul, their_matmul, (LARGE[:2], LARGE[1:]), 500),
        (gt.matmul, their_matmul, (SMALL[:2], SMALL[1:]), 1),
        (
            lambda x, w: gt.conv(x, w, padding=1),
            lambda x, w: their_conv(x, w, False, padding=1),
            ((2, 4, 3, 2), (3, 3, 2, 3)),
            3,
        ),
        (
            lambda x, w: gt.conv_transpose(x, w, padding=1, stride=2),
            lambda x, w: their_conv(x, w, True, padding=1, stride=2),
            ((2, 4, 3, 2), (3, 3, 2, 3)),
            3,
        ),
    ],
)
def test_higher_derivatives(ours, theirs, shapes, spread, rng):
    operands = [logs(numbers(rng, shape, spread), scalar=gt.float64) for shape in shapes]
    twins = list(map(twin, operands))
    found = three_derivatives(gt.sin(ours(*operands).value).sum(), operands, our_gradients, gt.sin)
    expected = three_derivatives(
        theirs(*twins).sin().sum(),
        twins,
        lambda loss, x: torch.autograd.grad(loss, x, create_graph=True),
        torch.sin,
    )
    for own, other in zip(found, expected, strict=True):
        for x, y in zip(own, other, strict=True):
            np.testing.assert_allclose(x.detach().numpy(), y.detach(), 1e-8, 1e-8)


def test_a_jacobian(rng):
    x, y = matrices(rng, LARGE, 30)
    b = logs(y).detach()
    found = gt.jacobian(lambda a: (a @ b).value[0])(logs(x).detach())
    shares = np.exp(x[0, :, None] + y - logsumexp(x[0, :, None] + y, 0))
    np.testing.assert_allclose(found.numpy()[:, 0], shares.T, 1e-5, 1e-6)
    assert not found.numpy()[:, 1:].any()


def test_one_recording_serves_any_data_with_no_wait(rng, device):
    product = gt.compile(gt.matmul)
    for spread in (1, 1, 1, 3000, 30):
        compare(product, their_matmul, *(logs(x, device) for x in matrices(rng, LARGE, spread)))
    a, b = (logs(x, device) for x in matrices(rng, LARGE, 30))
    with gt.profile() as profile:
        (a @ b).value.sum().backward()
    assert profile.waits == 0


@pytest.mark.parametrize(("spread", "create_graph"), [(1, False), (3000, False), (1, True)])
def test_no_terms_are_kept(spread, create_graph, rng):
    a, b = map(logs, matrices(rng, (192, 192, 192), spread))

    def step():
        (a @ b).value.sum().backward(create_graph=create_graph)
        a.grad = b.grad = None

    step()
    memory.release()
    tracemalloc.start()
    step()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (6 if create_graph else 4) * 4 * (a.size + b.size)


class Signed(gt.Algebra, laws=gt.laws.commutative_semiring):
    """A real number, as its sign and minus the logarithm of its size to the base 2."""

    bits: gt.Scalar
    sign: gt.Scalar
    zero, one = (INF, 1), (0, 1)

    @classmethod
    def example(cls, bits, sign):
        return cls(bits, gt.where(sign < 0, -1.0, 1.0))

    @gt.floating_point
    def __add__(self, other):
        least = gt.minimum(self.bits, other.bits)
        total = self.sign * gt.exp2(least - self.bits) + other.sign * gt.exp2(least - other.bits)
        result = Signed(least - gt.log2(abs(total)), gt.where(total < 0, -1.0, 1.0))
        return gt.where(least == INF, self, result)

    def __mul__(self, other):
        return Signed(self.bits + other.bits, self.sign * other.sign)

    def sum_shift(self):
        return -self.bits

    def to_shifted(self, shift):
        return self.sign * gt.exp2(-self.bits - shift)

    @classmethod
    def from_shifted(cls, real, shift):
        return cls(-gt.log2(abs(real)) - shift, gt.where(real < 0, -1.0, 1.0))


@pytest.mark.parametrize("sizes", [SMALL, LARGE])
def test_a_users_algebra_with_two_fields(sizes, rng):
    twins = [torch.tensor(rng.normal(size=s), requires_grad=True) for s in (sizes[:2], sizes[1:])]
    values = [x.detach().numpy() for x in twins]
    bits = [gt.tensor(3000 - np.log2(abs(x)), requires_grad=True) for x in values]
    a, b = (
        gt.from_fields(Signed, bits=t, sign=np.sign(x)) for t, x in zip(bits, values, strict=True)
    )
    result, expected = a @ b, twins[0] @ twins[1]
    found = result.sign * gt.exp2(6000 - result.bits)
    np.testing.assert_allclose(found.detach().numpy(), expected.detach(), atol=1e-10)
    found.sum().backward()
    expected.sum().backward()
    for t, x, other in zip(bits, values, twins, strict=True):
        np.testing.assert_allclose(t.grad.numpy(), -math.log(2) * x * other.grad.numpy(), atol=1e-9)


def test_check_laws_reports_the_methods():
    report = check_laws(LogSemiring, examples=5)
    assert {"sum_shift", "to_shifted", "from_shifted"} <= set(report.methods)
    assert "to_shifted" not in report.unchecked


def in_bits(self, shift):
    return gt.exp2(self.value - shift)


def from_bits(cls, real, shift):
    return cls(gt.log2(real) + shift)


def squared_product(self, other):
    return type(self)(2 * (self.value + other.value))


@pytest.mark.parametrize(
    ("members", "what"),
    [
        ({"to_shifted": in_bits, "from_shifted": classmethod(from_bits)}, r"a \+ b"),
        ({"__mul__": squared_product, "sum_shift": LogSemiring.sum_shift}, r"a \* b"),
        ({"from_shifted": classmethod(lambda cls, real, shift: cls(gt.log(real)))}, "a"),
        ({"sum_shift": lambda self: -self.value}, r"abs\(.*\)"),
    ],
)
def test_methods_that_disagree_with_the_algebra_are_refused(members, what):
    wrong = type("Wrong", (LogSemiring,), members)
    message = f"the shifted sums of Wrong disagree with its `\\+` and `\\*`: {what} is "
    with pytest.raises(LawViolation, match=message):
        check_laws(wrong, gt.laws.commutative_addition, examples=2)
    with pytest.raises(gt.AlgebraError, match=message):
        gt.zeros(3, wrong).sum()


def test_all_three_methods_are_needed():
    class Partial(gt.Algebra):
        value: gt.Scalar
        zero = (-INF,)

        def __add__(self, other):
            return Partial((LogSemiring(self.value) + LogSemiring(other.value)).value)

        def sum_shift(self):
            return self.value

    with pytest.raises(gt.AlgebraError, match="Partial lacks to_shifted"):
        gt.zeros(3, Partial).sum()


def test_a_subclass_with_another_sum_does_not_inherit_the_shifts():
    class Warm(LogSemiring):
        def __add__(self, other):
            return Warm(2 * (LogSemiring(self.value / 2) + LogSemiring(other.value / 2)).value)

    found = gt.tensor([1.0, 2.0, 4.0], Warm).sum().item().value
    assert found == pytest.approx(2 * logsumexp([0.5, 1, 2]))
