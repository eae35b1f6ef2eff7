"""The ordinary layers and losses over subspaces, structured algebras and redefined classes."""

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Clifford, Complex, Dual
from gentensor.kernels.programs.primitives import Contract
from gentensor.nn import functional
from gentensor.testing import assert_close
from tests.kernels.arrays import programs_of
from tests.structured import Best, Jet, Pose

pytestmark = pytest.mark.usefixtures("rng")

PLANE = Clifford(1, 1)[gt.float64]
VECTOR, EVEN, AREA = PLANE.graded(1), PLANE.graded(0, 2), PLANE.graded(2)
SHAPE = 3, 5, 2
PRODUCTS = {"Linear": (2, 3), "Conv1d": (2, 3, 2), "ConvTranspose1d": (2, 3, 2)}
SEQUENCES = {
    "RNN": (2, 3, 2),
    "LSTM": (2, 3),
    "GRU": (2, 3),
    "MultiheadAttention": (2, 2),
    "TransformerEncoderLayer": (2, 1, 3),
    "TransformerDecoderLayer": (2, 1, 3),
}
OTHERS = {"BatchNorm": (2,), "LayerNorm": (2,), "GroupNorm": (1, 2), "RMSNorm": (2,)}
LAYERS = PRODUCTS | SEQUENCES | OTHERS | {"PHMLinear": (2, 3)}
LOSSES = [functional.mse_loss, functional.l1_loss, functional.huber_loss]


def made(name, algebra, **options):
    if name.startswith("Transformer"):
        options["dropout"] = 0
    layer = getattr(nn, name)(*LAYERS[name], algebra=algebra, **options)
    with gt.no_grad():
        for t in layer.parameters():
            t[...] = gt.random.normal(t.shape, t.algebra, std=0.5, device=t.device)
    return layer


def called(layer, x):
    count = {nn.MultiheadAttention: 3, nn.TransformerDecoderLayer: 2}.get(type(layer), 1)
    y = layer(*[x] * count)
    return y[0] if isinstance(y, tuple) else y


def compare(layer, twin, x, wider):
    """With a twin that is given the same parameters, and the input in a wider algebra."""
    pairs = list(zip(layer.parameters(), twin.parameters(), strict=True))
    with gt.no_grad():
        for own, its in pairs:
            its[...] = own.astype(its.algebra)
    pairs.append((x, gt.tensor(x.detach().astype(wider), requires_grad=True)))
    y, expected = called(layer, x), called(twin, pairs[-1][1])
    assert_close(y.astype(expected.algebra), expected, atol=1e-12)
    cotangent = gt.random.normal(y.shape, y.algebra, device=y.device)
    y.backward(cotangent)
    expected.backward(cotangent.astype(expected.algebra))
    for own, its in pairs:
        is_alike = own.algebra is its.algebra
        assert_close(
            own.grad, its.grad if is_alike else gt.project(its.grad, own.algebra), atol=1e-11
        )
    return y


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_subspace_that_is_not_closed_gives_a_wider_result_and_bias(name, device):
    layer, twin = (made(name, algebra, device=device) for algebra in (VECTOR, PLANE))
    x = gt.random.normal(SHAPE, VECTOR, device=device, requires_grad=True)
    assert compare(layer, twin, x, PLANE).algebra is EVEN
    assert (layer.weight.algebra, layer.bias.algebra) == (VECTOR, EVEN)


def test_a_linear_layer_takes_any_subspace_and_gives_only_what_it_reaches():
    layer, twin = (made("Linear", algebra, bias=False) for algebra in (EVEN, PLANE))
    x = gt.random.normal(SHAPE, VECTOR, requires_grad=True)
    assert compare(layer, twin, x, PLANE).algebra is VECTOR


@pytest.mark.parametrize(
    ("layer", "stored", "taken", "count"),
    [
        (nn.Linear, (0, 1, 2, 3), (0, 1, 2, 3), 48),
        (nn.Linear, (0, 2), (1,), 10),
        (nn.Linear, (1,), (1,), 8),
        (nn.GradeLinear, (0, 1, 2, 3), (0, 1, 2, 3), 8),
        (nn.GradeLinear, (0, 1, 2, 3), (1,), 3),
    ],
)
def test_a_layer_costs_only_the_terms_that_are_not_zero(layer, stored, taken, count):
    """Of the 64 pairs of blades, those that share the null generator have the product 0."""
    space = Clifford(2, 0, 1)[gt.float64]
    model = layer(2, 3, algebra=space.graded(*stored))
    x = gt.zeros(SHAPE, space.graded(*taken), requires_grad=True)
    programs = programs_of(lambda: model(x).components.sum().backward())
    assert [len(p.terms) for p in programs if isinstance(p, Contract)] == [count] * 3


@pytest.mark.parametrize("name", LAYERS)
def test_an_input_of_a_smaller_subspace_counts_as_widened(name):
    x = gt.random.normal(SHAPE, AREA, requires_grad=True)
    compare(made(name, EVEN), made(name, EVEN), x, EVEN)


@pytest.mark.parametrize("name", SEQUENCES)
def test_layers_on_sequences_work_in_the_least_closed_subspace(name):
    x = gt.random.normal(SHAPE, AREA, requires_grad=True)
    assert compare(made(name, AREA), made(name, EVEN), x, EVEN).algebra is EVEN


@pytest.mark.parametrize("accumulate", [None, gt.float64], ids=["fused", "by steps"])
def test_a_recurrent_layer_takes_a_smaller_state_and_lengths(accumulate, device):
    layer = made("GRU", EVEN, accumulate=accumulate, device=device)
    x, state = (gt.random.normal(shape, AREA, device=device) for shape in (SHAPE, (1, 3, 3)))
    found = layer(x, state, lengths=[5, 0, 2])
    expected = layer(x.astype(EVEN), state.astype(EVEN), lengths=[5, 0, 2])
    for own, its in zip(found, expected, strict=True):
        assert_close(own, its, atol=1e-12)


@pytest.mark.parametrize("name", [*SEQUENCES, *OTHERS, "PHMLinear"])
def test_an_input_with_other_fields_is_refused(name):
    with pytest.raises(gt.AlgebraError, match=rf"{name} takes .* lacks some fields .* gt\.project"):
        called(made(name, EVEN), gt.zeros(SHAPE, VECTOR))


def test_first_weights_of_vectors_keep_the_mean_square():
    x = gt.random.normal((50, 200), VECTOR)
    y = nn.Linear(200, 200, algebra=VECTOR)(x)
    assert gt.abs2(y).mean().item() == pytest.approx(gt.abs2(x).mean().item(), rel=0.1)
    with pytest.raises(gt.AlgebraError, match="hold 1 and their own products"):
        nn.Linear(2, 2, algebra=VECTOR, polar=True)


def test_losses_compare_different_subspaces():
    x, target = gt.tensor([[3.0, 4.0]], VECTOR), gt.tensor([12.0], AREA)
    assert [loss(x, target).item() for loss in LOSSES] == pytest.approx([169, 13, 12.5])
    assert gt.grad(lambda x: functional.mse_loss(x, target))(x).numpy().tolist() == [[6, 8]]


def test_functions_of_subspaces():
    areas = gt.tensor([[[1.0], [-3.0]]], AREA)
    assert functional.max_pool(areas, 2).numpy().tolist() == [[[-3]]]
    assert functional.real_relu(areas).numpy().tolist() == [[[1], [-3]]]
    assert functional.sigmoid(areas).algebra is AREA
    q, k = gt.random.normal(SHAPE, AREA), gt.random.normal(SHAPE, EVEN)
    attend = functional.scaled_dot_product_attention
    assert_close(attend(q, k, q), attend(q.astype(EVEN), k, q))


class Slope(gt.VectorSpace):
    """The dual numbers over the complex ones, as a structure."""

    value: Complex[gt.Scalar]
    slope: Complex[gt.Scalar]
    one = (1, 0, 0, 0)

    def __mul__(self, other):
        return Slope(self.value * other.value, self.value * other.slope + self.slope * other.value)


@pytest.mark.parametrize("name", ["Linear", "Conv1d", "GRU", "LayerNorm", "MultiheadAttention"])
def test_fields_of_another_algebra_act_as_a_nesting_does(name):
    nested = Dual[Complex[gt.float64]]
    layer, twin = made(name, Slope[gt.float64]), made(name, nested)
    with gt.no_grad():
        for own, its in zip(layer.parameters(), twin.parameters(), strict=True):
            its.components[...] = own.components
    x = gt.random.normal(SHAPE, Slope[gt.float64])
    y, expected = called(layer, x), called(twin, gt.tensor(x.numpy(), nested))
    assert_close(y.components, expected.components, atol=1e-12)


def test_a_layer_of_series_convolves_their_terms():
    layer, x = made("Linear", Jet[gt.float64]), gt.random.normal(2, Jet[gt.float64])
    terms = [
        sum(np.convolve(a, b)[:5] for a, b in zip(x.numpy(), column, strict=True))
        for column in layer.weight.T.numpy()
    ]
    assert_close(layer(x).components, terms + layer.bias.numpy())


@pytest.mark.parametrize("name", LAYERS)
def test_layers_refuse_a_group_and_an_integer_field(name):
    with pytest.raises(gt.AlgebraError, match=rf"{name} (scales elements|sums products)"):
        made(name, Pose)
    with pytest.raises(gt.AlgebraError, match=f"{name} needs gradients, .* an integer field"):
        made(name, Best)


def test_functions_refuse_a_group_and_an_integer_field():
    for name in ("relu", "sigmoid"):
        with pytest.raises(gt.AlgebraError, match=f"{name} acts .* Best has an integer field"):
            getattr(functional, name)(gt.ones(2, Best))
    for x in (gt.ones(2, Pose), gt.ones(2, Best)):
        for loss in LOSSES:
            with pytest.raises(gt.AlgebraError, match="add up the losses of its fields"):
                loss(x, x)


def run_the_cell():
    class Pair(gt.VectorSpace):
        a: gt.Scalar
        b: gt.Scalar
        one, grades = (1, 0), (0, 1)

        def __mul__(self, other):
            return Pair(self.a * other.a + self.b * other.b, self.a * other.b + self.b * other.a)

    return Pair[gt.float64]


OLD, NEW = run_the_cell(), run_the_cell()
MEETINGS = {
    **{name: lambda old, new, name=name: called(made(name, OLD), new) for name in LAYERS},
    **{loss.__name__: loss for loss in LOSSES},
    "GradeGate": lambda old, new: nn.GradeGate(2, algebra=OLD)(new),
    "a state": lambda old, new: made("GRU", NEW)(new, gt.zeros((1, 3, 3), OLD)),
    "a key": lambda old, new: functional.scaled_dot_product_attention(old, new, new),
    "load_state_dict": lambda old, new: made("Linear", NEW).load_state_dict(
        made("Linear", OLD).state_dict()
    ),
}


@pytest.mark.parametrize("name", MEETINGS)
def test_a_class_that_was_redefined_is_named_as_such(name):
    with pytest.raises(gt.AlgebraError, match="the class Pair was redefined"):
        MEETINGS[name](gt.ones(SHAPE, OLD), gt.ones(SHAPE, NEW))
