"""A backward pass from outside a compiled function does what it does with the plain one."""

from types import SimpleNamespace

import pytest

import gentensor as gt
from gentensor import optim
from tests.gentensor._compile.twins import check


def weight(size=2, **options):
    return gt.random.normal(size, requires_grad=True, **options)


def test_results_that_share_no_work_go_back_one_after_the_other(device):
    def program(compile):
        a, b = weight(device=device), weight(device=device)
        optimizer = optim.SGD([a], lr=0.1)
        f = compile(lambda c: (gt.tanh(a * a).sum(), gt.exp(b * c).sum()))
        for _ in range(5):
            first, second = f(gt.sin(b))
            first.backward()
            optimizer.step()
            second.backward()
            yield a.grad, b.grad

    check(program, replays=3)


def test_a_state_that_is_detached_inside_is_not_gone_back_into():
    def program(compile):
        w, h = weight(), gt.ones(2)
        cell = compile(lambda h: gt.tanh(h.detach() * w + 1))
        for _ in range(5):
            h = cell(h)
            h.sum().backward()
            yield w.grad

    check(program, replays=3)


@pytest.mark.parametrize("own_share", [0, 1])
def test_a_result_retains_the_gradient_that_other_results_send_it(own_share):
    def program(compile):
        w = weight(4)

        @compile
        def f(x):
            features, part = gt.tanh(w * x), x[1:]
            square = features.reshape(2, 2)
            return (square * square).sum() * part.sum(), features, square, part

        for _ in range(5):
            loss, *inner = f(weight(4))
            for t in inner:
                t.retain_grad()
            (loss + sum(t.sum() for t in inner) if own_share else loss).backward()
            yield w.grad, [t.grad for t in inner]

    check(program)


def scaling(t):
    t *= 3
    return t.sum()


def retaining(t):
    t.retain_grad()
    return gt.sin(t).sum()


@pytest.mark.parametrize("function", [scaling, retaining])
def test_a_change_to_an_arguments_place_on_the_tape(function):
    def program(compile):
        w, f = weight(), compile(function)
        for _ in range(4):
            whole = w * w
            part = whole[:1]
            (f(part) + whole.sum()).backward()
            yield w.grad, part.grad

    with pytest.warns(UserWarning, match="as plain Python"):
        check(program, replays=0)


def test_a_write_through_a_view_that_gives_no_result():
    def program(compile):
        w = weight()
        fill = compile(lambda row: row.__setitem__(..., w * w))
        for _ in range(4):
            rows = gt.zeros((2, 2))
            fill(rows[0])
            rows.sum().backward()
            yield w.grad

    with pytest.warns(UserWarning, match="as plain Python"):
        check(program, replays=0)


def with_backward(backward):
    return gt.custom_gradient(backward)(lambda x: x * 1)


def appending():
    seen = []
    return lambda g, y, x: seen.append(g) or g, lambda: len(seen)


def counting():
    count = 0

    def backward(g, y, x):
        nonlocal count
        count += 1
        return g

    return backward, lambda: count


def adding():
    total = gt.zeros(2)
    return lambda g, y, x: total.__iadd__(g + 1) * g, lambda: total


@pytest.mark.parametrize("make", [appending, counting, adding])
def test_a_custom_backward_with_effects_runs_only_when_asked(make):
    def program(compile):
        (backward, shown), w = make(), weight()
        hook = with_backward(backward)
        f = compile(lambda: hook(w * w).sum())
        for _ in range(4):
            f().backward()
            yield shown(), w.grad

    with pytest.warns(UserWarning, match="a custom backward reaches"):
        check(program, replays=0)


def test_a_custom_backward_with_a_variable():
    def program(compile):
        box, w = SimpleNamespace(gain=1), weight()
        reverse = with_backward(lambda g, y, x: -g * box.gain)
        f = compile(lambda: reverse(w * w).sum())
        for box.gain in (1, 1, 1, 2, 2):
            f().backward()
            yield w.grad

    check(program, replays=2)


def test_a_custom_backward_whose_variable_changes_after_the_call_is_refused():
    box, w = SimpleNamespace(gain=1), weight()
    reverse = with_backward(lambda g, y, x: -g * box.gain)
    f = gt.compile(lambda: reverse(w).sum())
    losses = [f(), f()]
    box.gain = 2
    with pytest.raises(RuntimeError, match=r"custom backward .* changed after the call"):
        losses[1].backward()
