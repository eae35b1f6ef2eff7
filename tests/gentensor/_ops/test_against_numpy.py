"""Real and complex tensors against NumPy, over shapes, strides and dtypes."""

import operator
import warnings

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import gentensor as gt
from gentensor._ops.elementwise import named_operators

REAL = [np.bool_, np.int8, np.uint16, np.int64, np.float32, np.float64]
FLOATS = [0.0, -0.0, 0.5, -1.5, 2.5, 3.0, -7.0, 0.25, np.inf, -np.inf, np.nan]


@st.composite
def arrays(draw, dtypes=(np.int8, np.complex64), shape=None, dims=(0, 3), special=False):
    """Small numbers, in memory that may be transposed, spaced out or backward."""
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    if shape is None:
        shape = draw(npst.array_shapes(min_dims=dims[0], max_dims=dims[1], min_side=0, max_side=4))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    values = (
        random.choice(FLOATS, shape)
        if special and dtype.kind == "f"
        else random.integers(-4, 5, shape)
    )
    values = values + 1j * random.integers(-4, 5, shape) if dtype.kind == "c" else values
    steps = [draw(st.sampled_from([1, 2, -1])) for _ in shape]
    memory = np.empty([2 * size for size in shape], dtype, draw(st.sampled_from("CF")))
    view = memory[*(slice(None, None, step) for step in steps), ...][*map(slice, shape), ...]
    view[...] = np.asarray(values).astype(dtype)
    return view


BAD_AXES = "axes must be distinct and within shape"
EMPTY = gt.ShapeError, "there is no (maximum|minimum) along the empty axes"


def agree(ours, theirs, *operands, device="cpu", refusal=None):
    """The same values and dtype. NumPy may fail only if there is a `refusal`, which is the class
    and the message of the error that gentensor must then raise."""
    tensors = [gt.asarray(x, device=device) for x in operands]
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = theirs(*operands)
    except (ValueError, IndexError, TypeError):
        if refusal is None:
            raise
        error, message = refusal
        with pytest.raises(error, match=message):
            ours(*tensors)
        return
    found = ours(*tensors)
    several = isinstance(expected, list | tuple)
    for t, array in zip(*((found, expected) if several else ([found], [expected])), strict=True):
        assert t.shape == np.shape(array)
        assert t.numpy().dtype == array.dtype
        if t.numpy().dtype.kind in "fc":
            np.testing.assert_allclose(t.numpy(), array, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(t.numpy(), array)


def both(call, *operands, **options):
    agree(lambda *x: call(gt, *x), lambda *x: call(np, *x), *operands, **options)


def test_two_errors_are_no_agreement():
    def misspelled(module, x):
        return module.sum(x, axes=0)

    with pytest.raises(TypeError, match="axes"):
        both(misspelled, np.ones(2))
    with pytest.raises(TypeError, match="axes"):
        both(misspelled, np.ones(2), refusal=EMPTY)
    with pytest.raises(AssertionError, match="did not match"):
        both(lambda m, x: m.max(x, 1), np.ones(2), refusal=EMPTY)


def axes_of(data, x):
    return data.draw(st.none() | npst.valid_tuple_axes(x.ndim))


def keys(shape):
    small = st.integers(-3, 3)
    index = npst.arrays(np.int16, st.sampled_from([(), (0,), (2,), (3, 1), (1, 2)]), elements=small)
    items = [
        small,
        st.slices(4),
        st.none(),
        st.just(...),
        index,
        index.map(np.ndarray.tolist),
        st.booleans(),
    ]
    masks = [npst.arrays(bool, shape[start:stop]) for start in (0, 1) for stop in (1, 2, 3)]
    return st.lists(st.one_of(*items, *masks), max_size=len(shape) + 1).map(tuple)


BAD_KEY = "out of bounds|too many indices|ellipsis|a mask of shape|broadcast"


@pytest.mark.parametrize("seed", range(4))
@given(st.data())
def test_reading_and_writing_by_any_key(device, seed, data):
    x = data.draw(arrays(shape=[(4,), (4, 3), (3, 4, 4), (4, 0, 3)][seed]))
    for key in data.draw(st.lists(keys(x.shape), min_size=5, max_size=5)):
        try:
            values = np.arange(x[key].size, dtype=np.int8).reshape(x[key].shape)
        except IndexError:
            with pytest.raises(IndexError, match=BAD_KEY):
                gt.asarray(x, device=device)[key]
            continue

        def write(t, key=key, values=values):
            t = t.copy()
            t[key] = values
            return t

        if values.size or not any(isinstance(item, list | np.ndarray) for item in key):
            agree(operator.itemgetter(key), operator.itemgetter(key), x, device=device)
            agree(write, write, x, device=device)


SHAPING = {
    "transpose": lambda m, x, a, b: m.transpose(x),
    "swapaxes": lambda m, x, a, b: m.swapaxes(x, a, b),
    "moveaxis": lambda m, x, a, b: m.moveaxis(x, (a, 0), (b, -1)),
    "expand_dims": lambda m, x, a, b: m.expand_dims(x, (a, b)),
    "squeeze": lambda m, x, a, b: m.squeeze(m.expand_dims(x, a)),
    "concat": lambda m, x, a, b: m.concat([x, x * 2.0], axis=a),
    "stack": lambda m, x, a, b: m.stack([x, x], axis=a),
    "split": lambda m, x, a, b: m.split(x, [1, b], a),
    "halve": lambda m, x, a, b: m.split(x, 2, a),
    "unstack": lambda m, x, a, b: m.unstack(x, axis=a),
    "repeat": lambda m, x, a, b: (m.repeat(x, 2), m.repeat(x, range(x.shape[a % x.ndim]), a)),
    "tile": lambda m, x, a, b: m.tile(x, (abs(a), abs(b))),
    "flip": lambda m, x, a, b: (m.flip(x), m.flip(x, a)),
    "roll": lambda m, x, a, b: (m.roll(x, b), m.roll(x, (b, 5), (a, 0))),
    "rot90": lambda m, x, a, b: m.rot90(x, b, (a, -1)),
    "diagonal": lambda m, x, a, b: m.diagonal(x, b, a, -1),
    "triangles": lambda m, x, a, b: (m.tril(x[None], b), m.triu(x[None], b)),
    "take": lambda m, x, a, b: m.take(x, [[b, 0]], a),
}


def refusal_of_shaping(name, x, axis):
    if name in ("rot90", "diagonal") and x.ndim == 1:
        return gt.ShapeError, "expected two axes"
    if name == "halve" and -x.ndim <= axis < x.ndim:
        return gt.ShapeError, "does not split into 2 equal parts"
    if name == "take" and -x.ndim <= axis < x.ndim:
        return IndexError, "out of bounds"
    return None if name in ("transpose", "tile", "triangles") else (gt.ShapeError, BAD_AXES)


@pytest.mark.parametrize("name", SHAPING)
@given(x=arrays(dims=(1, 3)), a=st.integers(-2, 2), b=st.integers(-2, 2))
def test_shaping(name, device, x, a, b):
    assume(x.size or name != "take")
    refusal = refusal_of_shaping(name, x, a)
    both(lambda m, x: SHAPING[name](m, x, a, b), x, device=device, refusal=refusal)


@pytest.mark.parametrize(
    "mode", ["constant", "edge", "reflect", "symmetric", "wrap", "maximum", "minimum", "mean"]
)
@given(st.data(), arrays([np.int8, np.float64], dims=(1, 3)))
def test_pad_and_trim(mode, device, data, x):
    widths = data.draw(npst.arrays(int, (x.ndim, 2), elements=st.integers(0, 5))).tolist()
    assume(x.size or mode == "constant")
    both(lambda m, x: m.pad(x, widths, mode), x, device=device)
    agree(lambda t: gt.trim(gt.pad(t, widths, mode), widths), np.array, x, device=device)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "lt",
        "ge",
        "eq",
    ],
)
@given(st.data(), npst.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_dims=2))
def test_operators_and_promotion(name, data, shapes):
    pairs = [(np.int8, np.uint16), (np.float32, np.int8), (np.bool_, np.int64), (np.float64,) * 2]
    dtypes = data.draw(st.sampled_from(pairs))
    x, y = (
        data.draw(arrays([t], shape, special=True))
        for t, shape in zip(dtypes, shapes.input_shapes, strict=True)
    )
    is_bitwise = name in ("and_", "or_", "xor", "lshift", "rshift")
    refusal = (gt.AlgebraError, "needs booleans or integers, got float") if is_bitwise else None
    agree(getattr(operator, name), getattr(operator, name), x, y, refusal=refusal)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32, np.float64])
def test_floor_division_everywhere(dtype, device):
    is_float = np.dtype(dtype).kind == "f"
    x = np.array([*FLOATS, 1e30, 0.1] if is_float else [-128, -7, -1, 0, 1, 2, 127]).astype(dtype)
    agree(divmod, divmod, x[:, None], x, device=device)
    for operation in (operator.ifloordiv, operator.imod, operator.ipow):
        agree(
            *[lambda a, b, f=operation: f(a.copy(), b)] * 2,
            x,
            np.full(len(x), 3, dtype),
            device=device,
        )


UNARY = [
    "sign",
    "floor",
    "ceil",
    "trunc",
    "round",
    "square",
    "isnan",
    "isinf",
    "isfinite",
    "logical_not",
]


@pytest.mark.parametrize("name", UNARY)
@given(x=arrays([np.int8, np.uint16, np.float32], special=True))
def test_unary_functions(name, device, x):
    both(lambda m, x: getattr(m, name)(x), x, device=device)


@given(arrays([np.float64], (5,), special=True), arrays([np.float64], (3, 1), special=True))
def test_other_functions(device, x, y):
    for call in (
        lambda m, x, y: (
            m.clip(x, -1, y),
            m.clip(x, None, 1),
            m.maximum(x, y),
            m.where(x > 0, x, y),
        ),
        lambda m, x, y: (m.isclose(x, y, atol=0.3), m.isclose(x, y, equal_nan=True)),
        lambda m, x, y: (m.logical_and(x, y), m.logical_or(x, y), m.logical_xor(x, y)),
        lambda m, x, y: (m.round(x / 7, 2), m.round(x * 50, -2), m.reciprocal(x), m.sign(x * 0.5)),
    ):
        both(call, x, y, device=device)
    agree(
        lambda x: (gt.cube(x), gt.rsqrt(x), gt.step(x), gt.nan_as_zero(x), gt.log_cosh(x)),
        lambda x: (
            x**3,
            1 / np.sqrt(x),
            (x >= 0) * 1.0,
            np.where(x != x, 0, x),
            np.log(np.cosh(x)),
        ),
        x,
        device=device,
    )


def test_stable_forms(device):
    assert gt.log_cosh(
        gt.tensor([200, 1e-10], gt.float32, device=device)
    ).tolist() == pytest.approx([200 - np.log(2), 5e-21], rel=1e-6, abs=0)
    assert gt.var(gt.tensor(1e8 + np.arange(3), device=device)).item() == 2 / 3
    assert gt.round(gt.tensor([15, 25, -26], device=device), -1).tolist() == [20, 20, -30]


def test_a_float32_sum_of_1e8_ones():
    assert gt.broadcast_to(gt.ones((), gt.float32), 10**8).sum().item() == 1e8
    assert (
        gt.cumsum(gt.broadcast_to(gt.ones((), gt.float32), 2**24 + 1000))[-1].item() == 2**24 + 1000
    )


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "max", "min", "any", "all"])
@given(data=st.data())
def test_reductions(name, device, data):
    dtypes = [np.bool_, np.int8, np.float32] + [np.complex64] * (name not in ("max", "min"))
    x = data.draw(arrays(dtypes, special=True))
    options = {"axis": axes_of(data, x), "keepdims": data.draw(st.booleans())}
    refusal = EMPTY if name in ("max", "min") else None
    both(lambda m, x: getattr(m, name)(x, **options), x, device=device, refusal=refusal)


@pytest.mark.parametrize("name", ["argmax", "argmin", "cumsum", "cumprod", "sort", "argsort"])
@given(
    x=arrays([np.bool_, np.uint16, np.float32], dims=(1, 3), special=True),
    axis=st.sampled_from([None, 0, -1]),
)
def test_along_one_axis(name, device, x, axis):
    stable = {"stable": True} if "sort" in name else {}
    agree(
        lambda t: getattr(gt, name)(t, axis),
        lambda x: getattr(np, name)(x, axis, **stable),
        x,
        device=device,
        refusal=EMPTY if name in ("argmax", "argmin") else None,
    )


SUBSCRIPTS = [
    "ij,jk",
    "ij,jk->ki",
    "...ij,...j->...i",
    "ii",
    "iij->j",
    "i,j",
    "ij,ij->i",
    "ij,k->",
    "ji",
    "ij,jk,kl->il",
    "i...,i...",
    ",i",
    "ij,kj,j->ik",
    "Ba",
]


@pytest.mark.parametrize("subscripts", SUBSCRIPTS)
@given(data=st.data())
def test_einsum(subscripts, data):
    sizes = data.draw(st.fixed_dictionaries({label: st.integers(0, 3) for label in "ijklaB."}))
    terms = subscripts.partition("->")[0].replace("...", ".").split(",")
    dtype = data.draw(st.sampled_from([np.int64, np.complex64]))
    operands = [data.draw(arrays([dtype], tuple(sizes[x] for x in term))) for term in terms]
    both(lambda m, *x: m.einsum(subscripts, *x), *operands)


# The fewest axes that each operand needs, and what is said of sizes that do not fit.
PRODUCTS = {
    "dot": (0, "must have the same sizes"),
    "vecdot": (1, "needs axes of one length|a shared axis has size"),
    "outer": (0, None),
    "kron": (0, None),
    "tensordot": (2, "must have the same sizes"),
    "cross": (1, "to have length 3|do not broadcast"),
}


@pytest.mark.parametrize("name", PRODUCTS)
@given(data=st.data())
def test_products(name, device, data):
    shapes = st.lists(st.sampled_from([3, 3, 3, 1, 0]), max_size=3).map(tuple)
    x, y = (data.draw(arrays([np.complex64], data.draw(shapes))) for _ in "xy")
    fewest_axes, misfit = PRODUCTS[name]
    message = BAD_AXES if min(x.ndim, y.ndim) < fewest_axes else misfit
    refusal = (gt.ShapeError, message) if message else None
    both(lambda m, x, y: getattr(m, name)(x, y), x, y, device=device, refusal=refusal)


def refusal_of_norm(x, axis):
    if axis == (-1, 0) and x.ndim == 1:
        return gt.ShapeError, BAD_AXES
    if axis is None and x.ndim > 2:
        return gt.ShapeError, "is over one axis or two"
    if axis == 0 or x.ndim == 1:
        return ValueError, "the order of a vector's norm is a number"
    return ValueError, "a matrix norm's order is"


@given(st.data(), arrays([np.float64, np.complex128], dims=(1, 3)))
def test_norms_and_traces(data, x):
    assume(x.size)
    axis = data.draw(st.sampled_from([None, 0, (-1, 0)]))
    refusal = refusal_of_norm(x, axis)
    for order in (None, "fro", "nuc", 0, 1, -1, 2, -2, 3, np.inf, -np.inf):
        both(lambda m, x, order=order: m.linalg.norm(x, order, axis), x, refusal=refusal)
    both(lambda m, x: m.trace(x, 1), x, refusal=(gt.ShapeError, "expected two axes"))


@pytest.mark.parametrize(
    "call",
    [
        lambda m, _: (
            m.arange(5),
            m.arange(2, -7, -3),
            m.arange(1, 1.3, 0.1),
            m.arange(3, 1),
            m.arange(2.5),
        ),
        lambda m, _: (
            m.linspace(0, 1, 7),
            m.linspace(2, -1, 3, endpoint=False),
            m.linspace(1j, 2, 1),
        ),
        lambda m, x: (
            m.linspace(x, 5, 4),
            m.linspace(0, 1, 0),
            m.eye(3),
            m.eye(2, 4, k=1),
            m.eye(0),
        ),
        lambda m, x: (m.zeros_like(x), m.ones_like(x), m.full_like(x, 7)),
    ],
)
def test_creation(call, device):
    both(call, np.array([[1, 2]], np.int16), device=device)


@pytest.mark.parametrize("source", REAL)
def test_astype(source):
    x = np.array([0, 1, 2.75, 100]).astype(source)
    for target in REAL:
        agree(*[operator.methodcaller("astype", target)] * 2, x)


@pytest.mark.parametrize("name", sorted({*vars(named_operators)} & {*gt.__all__} & {*np.__all__}))
def test_operators_by_name(name):
    lists = [[5, -3, 2], [2, 3, 2]][: getattr(np, name).nin]
    assert getattr(gt, name)(*lists).tolist() == getattr(np, name)(*lists).tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.einsum("i,i,j->j", x, x, x / 2),
        lambda m, x: m.vecdot(x, x),
        lambda m, x: m.linspace(0, 1e307, 50),
        lambda m, x: (np.sum(x), np.mean(x), np.max(x, 0)),
        lambda m, x: m.linalg.matrix_rank((x[:, None] * m.arange(40) ** 3 % 251)[[0, 1] * 20]),
    ],
)
def test_small_integers(call):
    both(call, np.array([100, 101], np.int8))


def test_a_bound_of_clip_need_not_fit_the_integers(device):
    t = gt.tensor([0, 5, 255], gt.uint8, device=device)
    assert gt.clip(t, 0, 256).algebra is gt.uint8
    assert gt.clip(t, 1, 256).tolist() == [1, 5, 255]
    assert gt.map(lambda x: gt.clip(x, -1, 6), t).tolist() == [0, 5, 6]
    assert gt.clip(t, 0.5, 256).tolist() == [0.5, 5, 255]
    with pytest.raises(OverflowError, match="does not fit in uint8"):
        gt.clip(t, 300, 400)


def test_clip_with_only_a_lower_bound(device):
    t = gt.tensor([-1.0, 0.0, 2.0], device=device, requires_grad=True)
    clipped = gt.clip(t, 0)
    clipped.sum().backward()
    assert clipped.tolist() == [0, 0, 2]
    assert t.grad.tolist() == [0, 1, 1]
    assert gt.clip(-1.0, min=0) == 0
