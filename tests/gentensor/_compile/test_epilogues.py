"""A map inside the contraction before it gives what the two give apart."""

import pytest

import gentensor as gt
from gentensor.algebras import MaxPlus, Quaternion
from gentensor.nn.functional import relu
from tests.gentensor._compile.twins import check, recordings_of


def over_an_operand(a, b, c):
    a += a @ b
    return a


def into_a_part(a, b, c):
    product, frame = a @ b, gt.zeros((15, 15), a.algebra, device=a.device)
    frame[1:-1, 2:] = product + c
    return frame


def after_a_write_to_the_addend(a, b, c):
    product = a @ b
    c[1:] = c[:1]
    return product + c


def after_writes_to_both(a, b, c):
    product = a @ b
    a[1:] = a[:1]
    c[1:] = c[:1]
    return product + c


def read_between(a, b, c):
    product = a @ b
    total = product.sum(0)
    product += c
    return total, product


CASES = {
    "bias and activation": (lambda a, b, c: relu(a @ b + c[0]), 1),
    "a number": (lambda a, b, c: (a @ b) * 0.5 - c, 1),
    "the sum too": (lambda a, b, c: (y := a @ b, c - y), 1),
    "transposed": (lambda a, b, c: c + (a @ b).T, 1),
    "reshaped": (lambda a, b, c: (a @ b).reshape(-1) + c.reshape(-1), 1),
    "another scalar": (lambda a, b, c: (a @ b).astype(Quaternion[gt.float64]), 1),
    "a part": (lambda a, b, c: (a @ b)[1:] + 1, 2),
    "twice": (lambda a, b, c: (y := a @ b) + y.T, 2),
    "broadcast": (lambda a, b, c: (a @ b)[:, None] + c, 2),
    "a vector": (lambda a, b, c: a @ b[0] + c[0], 2),
    "over an operand": (over_an_operand, 2),
    "into a part": (into_a_part, 2),
    "after a write to the addend": (after_a_write_to_the_addend, None),
    "after writes to both": (after_writes_to_both, None),
    "read between": (read_between, None),
}


def whole(shape, algebra, device):
    reals = gt.zeros(shape, algebra).components
    return gt.tensor(
        gt.random.integers(reals.shape, low=-3, high=4).numpy(), algebra, device=device
    )


def launches_of(function, shapes, algebra, device):
    def program(compile):
        f = compile(function)
        for _ in range(4):
            operands = [whole(shape, algebra, device) for shape in shapes]
            yield f(*operands), operands

    (compiled,) = check(program, tolerance=0)
    return recordings_of(compiled)[-1].forward.launches


@pytest.mark.parametrize("name", CASES)
def test_products(name, cuda_device):
    function, expected = CASES[name]
    launches = launches_of(function, [(13, 13)] * 3, Quaternion[gt.float32], cuda_device)
    assert expected in (None, launches)


@pytest.mark.parametrize(
    ("algebra", "shapes", "launches"),
    [
        (Quaternion[gt.bfloat16], [(20, 9), (9, 21), (21,)], 1),
        (MaxPlus[gt.float32], [(2, 20, 9), (9, 21), (2, 1, 21)], 1),
        (gt.float32, [(3, 2), (2, 300), (3, 1)], 1),
        (gt.float32, [(16, 600), (600, 16), (16,)], 3),
    ],
    ids=["halves", "max-plus", "flipped", "in chunks"],
)
def test_shapes_and_algebras(algebra, shapes, launches, cuda_device):
    assert launches_of(lambda a, b, c: a @ b + c, shapes, algebra, cuda_device) == launches


def test_a_convolution_with_its_bias_and_activation(cuda_device):
    @gt.precision("tf32")
    def layer(x, w, bias):
        return relu(gt.conv(x, w, stride=2, groups=2) + bias)

    shapes = [(2, 9, 9, 6), (3, 3, 3, 16), (16,)]
    assert launches_of(layer, shapes, Quaternion[gt.float32], cuda_device) == 1
