"""Padded sequences, against PyTorch's packed ones and against each sequence by itself."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Trivector
from tests.gentensor._compile.twins import check, recordings_of
from tests.gentensor.nn.test_recurrent import KINDS, Q, assert_same, entries, stepwise, with_biases

pytestmark = pytest.mark.usefixtures("rng")


def flat(y, last):
    return [y, *(last if isinstance(last, tuple) else [last])]


def as_state(parts):
    return tuple(parts) if len(parts) > 1 else parts[0]


def padded(rng, lengths, steps, *size):
    x = rng.normal(size=(len(lengths), steps, *size))
    x[np.arange(steps) >= np.array(lengths)[:, None]] = np.nan
    return x


def compare_with_torch(name, options, lengths, steps, device, rng, form=None, orders=1):
    sizes, options = (3, 2, 2), {"bidirectional": True, **options}
    layer = with_biases(getattr(nn, name)(*sizes, algebra=gt.float64, device=device, **options))
    layer = form(layer) if form else layer
    twin = getattr(torch.nn, name)(*sizes, batch_first=True, **options).double()
    ours, theirs = [], [t for weights in twin.all_weights for t in weights]
    for cell in layer.cells:
        ours += cell.input.weight, cell.hidden.weight, cell.input.bias, cell.hidden.bias
    for own, other in zip(ours, theirs, strict=True):
        other.data = torch.tensor(own.detach().copy().numpy().T)
    arrays = [
        padded(rng, lengths, steps, 3),
        *rng.normal(size=(1 + (name == "LSTM"), 4, len(lengths), 2)),
    ]
    x, *state = given = [gt.tensor(a, device=device, requires_grad=True) for a in arrays]
    their_x, *their_state = their_given = [torch.tensor(a, requires_grad=True) for a in arrays]

    found = flat(*layer(x, as_state(state), lengths=lengths))
    assert entries(found[0]) == (0 if form else 4)
    packed = pack_padded_sequence(their_x, lengths, batch_first=True, enforce_sorted=False)
    y, last = twin(packed, as_state(their_state))
    expected = flat(pad_packed_sequence(y, batch_first=True, total_length=steps)[0], last)
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own.detach().numpy(), other.detach(), 1e-11, 1e-13)

    loss, their_loss = (sum(((t + 1) ** 2).sum() for t in each) for each in (found, expected))
    if orders == 2:
        loss.backward(create_graph=True)
        loss = (x.grad**2).sum()
        their_loss = (torch.autograd.grad(their_loss, their_x, create_graph=True)[0] ** 2).sum()
        for leaf in ours + given:
            leaf.grad = None
    loss.backward()
    their_loss.backward()
    for own, other in zip(ours + given, theirs + their_given, strict=True):
        gradient = own.grad.numpy().T if own.ndim == 2 else own.grad.numpy()
        np.testing.assert_allclose(gradient, other.grad, 1e-9, 1e-11, equal_nan=False)


@pytest.mark.parametrize(("name", "options"), KINDS)
def test_against_packed_sequences(name, options, device, rng):
    """On the CPU, the 35 steps take three series."""
    lengths, steps = ([2, 35, 1, 33, 32], 35) if device == "cpu" else ([1, 2], 3)
    compare_with_torch(name, options, lengths, steps, device, rng)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_second_derivatives_and_the_loop_over_steps(name, rng):
    compare_with_torch(name, {}, [2, 4, 1], 5, "cpu", rng, orders=2)
    compare_with_torch(name, {}, [2, 4, 1], 5, "cpu", rng, form=stepwise)


@pytest.mark.parametrize(("name", "algebra"), [("LSTM", Q), ("GRU", Trivector[gt.float64])])
def test_each_sequence_is_as_by_itself(name, algebra, rng):
    layer = with_biases(getattr(nn, name)(2, 3, bidirectional=True, algebra=algebra))
    lengths, width = [3, 0, 1], len(gt.zeros((), algebra).components)
    x = gt.tensor(padded(rng, lengths, 4, 2, width), algebra)
    first = list(gt.random.normal((1 + (name == "LSTM"), 2, 3, 3), algebra))
    y, *last = flat(*layer(x, as_state(first), lengths=np.array(lengths, np.uint8)))
    y.backward(gt.where(gt.isnan(x[..., :1]), x[..., :1], 2 * y.detach()))  # NaN in the padding
    together = [t.grad for t in layer.parameters()]
    layer.zero_grad()
    for n, length in enumerate(lengths):
        own = [t[:, n : n + 1] for t in first]
        if length:
            alone, *own = flat(*layer(x[n : n + 1, :length], as_state(own)))
            gt.abs2(alone).sum().backward()
            assert_same([y[n, :length].detach()], [alone[0].detach()])
        assert_same([t[:, n : n + 1].detach() for t in last], [t.detach() for t in own])
        assert not y[n, length:].numpy().any()
    assert_same(together, [t.grad for t in layer.parameters()])


def test_compiled_with_changing_lengths(device):
    def program(compile):
        layer = nn.GRU(3, 2, bidirectional=True, algebra=gt.float64, device=device)

        @compile
        def step(x, lengths):
            layer.zero_grad()
            y, h = layer(x, lengths=lengths)
            ((y**2).sum() + h.sum()).backward()
            return y, h

        for lengths in ([3, 1], [0, 2], [2, 2], [1, 3]):
            x = gt.random.normal((2, 3, 3), gt.float64, device=device)
            yield step(x, gt.tensor(lengths, device=device)), [t.grad for t in layer.parameters()]
        with pytest.raises(ValueError, match="lengths must be from 0 to the size of the time axis"):
            step(x, gt.tensor([4, 1], device=device))[0].numpy()

    (step,) = check(program, replays=2)
    assert len(recordings_of(step)) <= 2  # The first call finds no gradients.


def test_lengths_cause_no_wait(emulator):
    layer = nn.GRU(3, 2, algebra=gt.float64, device=emulator)
    x, lengths = gt.ones((2, 3, 3), gt.float64, device=emulator), gt.tensor([1, 2])
    with gt.profile() as profile:
        for given in ([1, 2], lengths, lengths.to(emulator)):
            layer(x, lengths=given)
    assert profile.waits == 0


@pytest.mark.parametrize(
    ("lengths", "error", "message"),
    [
        ([1, 4], ValueError, "from 0 to the size of the time axis"),
        ([-1, 2], ValueError, "from 0 to the size of the time axis"),
        ([1.0, 2.0], TypeError, "RNN takes integers as lengths, got .*float64"),
        ([True, False], TypeError, "RNN takes integers as lengths"),
        ([1], gt.ShapeError, r"one length for each of the 2 sequences, got shape \(1,\)"),
        (2, gt.ShapeError, "one length for each"),
    ],
)
def test_bad_lengths(lengths, error, message):
    with pytest.raises(error, match=message):
        nn.RNN(1, 1)(gt.ones((2, 3, 1)), lengths=lengths)


def test_an_empty_batch():
    y, h = nn.RNN(1, 2, algebra=gt.float64)(gt.ones((0, 3, 1), gt.float64), lengths=[])
    assert (y.shape, h.shape) == ((0, 3, 2), (1, 0, 2))
