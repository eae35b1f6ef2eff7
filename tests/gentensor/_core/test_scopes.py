import asyncio
import inspect
import threading

import pytest

import gentensor as gt


def records():
    return (gt.tensor(1.0, requires_grad=True) * 2).requires_grad


@pytest.mark.parametrize("decorator", [gt.no_grad, gt.no_grad()])
def test_a_generator_does_not_record_and_its_caller_does(decorator):
    @decorator
    def steps():
        received = yield records()
        with gt.enable_grad():
            yield received, records()
            yield records()
        return records()

    assert inspect.isgeneratorfunction(steps)
    running = steps()
    assert (next(running), records()) == (False, True)
    assert running.send("sent") == ("sent", True)
    with gt.no_grad():
        assert (next(running), records()) == (True, False)
    with pytest.raises(StopIteration) as end:
        next(running)
    assert (end.value.value, records()) == (False, True)


def test_a_generator_handles_errors_and_closes_without_recording():
    seen = []

    @gt.no_grad()
    def steps():
        try:
            yield
        except KeyError:
            yield records()
        finally:
            seen.append(records())

    running = steps()
    next(running)
    assert running.throw(KeyError()) is False
    running.close()
    assert (seen, records()) == ([False], True)


def test_a_returned_generator_does_not_record():
    assert list(gt.no_grad(lambda: (records() for _ in range(2)))()) == [False, False]


def test_a_generator_that_enables_gradients():
    @gt.enable_grad()
    def steps():
        yield records()

    with gt.no_grad():
        assert [(inside, records()) for inside in steps()] == [(True, False)]


def test_each_task_has_its_own_mode():
    @gt.no_grad()
    async def evaluate():
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return records()

    @gt.no_grad()
    async def stream():
        for _ in range(2):
            await asyncio.sleep(0)
            yield records()

    async def train():
        await asyncio.sleep(0)
        return records(), [(inside, records()) async for inside in stream()]

    async def both():
        return await asyncio.gather(evaluate(), train())

    assert asyncio.run(both()) == [False, (True, [(False, True)] * 2)]


def test_one_scope_serves_nested_blocks_and_threads():
    scope, seen = gt.no_grad(), []
    with scope:
        with scope:
            thread = threading.Thread(target=lambda: seen.append(records()))
            thread.start()
            thread.join()
        seen.append(records())
    assert (*seen, records()) == (True, False, True)
