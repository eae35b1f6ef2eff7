"""Forked workers draw numbers of their own, and `seed` repeats them."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gentensor as gt

# From 3.12 on Python warns of a fork beside other threads, and so does JAX once it has run.
pytestmark = pytest.mark.filterwarnings(r"ignore:.*fork\(\)")
FORK = multiprocessing.get_context("fork")


def draw():
    return gt.random.integers(high=2**62).item()


def in_a_child(function=draw):
    ours, theirs = FORK.Pipe()
    with ours, theirs:
        child = FORK.Process(target=lambda: theirs.send(function()), daemon=False)
        child.start()
        try:
            assert ours.poll(60), "the child hangs or has failed"
            return ours.recv()
        finally:
            child.kill()
            child.join()


def family():
    """The numbers of a process, of two children and of two grandchildren by each."""
    children = [in_a_child(lambda: [in_a_child(), in_a_child(), draw()]) for _ in range(2)]
    return [*children[0], *children[1], draw()]


def test_children_and_grandchildren_differ_and_repeat():
    runs = []
    for seed in (1, 1, 2):
        gt.random.seed(seed)
        runs.append(family())
    assert runs[0] == runs[1]
    assert len({*runs[0], *runs[2]}) == 14


def first_draws(seed, count):
    gt.random.seed(seed)
    return [draw() for _ in range(count)]


def test_forking_leaves_the_parents_numbers_alone():
    gt.random.seed(5)
    first, _, second = draw(), in_a_child(), draw()
    assert [first, second] == first_draws(5, 2)


def test_a_child_may_seed_itself():
    def seeded():
        gt.random.seed(7)
        return draw()

    assert [in_a_child(seeded)] == first_draws(7, 1)


def test_a_resumed_run_forks_the_workers_that_were_to_come(tmp_path):
    gt.random.seed(3)
    before = in_a_child()
    gt.save(tmp_path / "state", gt.random.get_state())
    after = [in_a_child(), draw()]
    gt.random.set_state(gt.load(tmp_path / "state"))
    assert [in_a_child(), draw()] == after
    assert before not in after


def test_a_bad_state_changes_nothing():
    gt.random.seed(5)
    with pytest.raises(ValueError, match="MT19937"):
        gt.random.set_state({"bit_generator": "MT19937"})
    assert [draw()] == first_draws(5, 1)


def test_threads_that_fork_get_different_children():
    gt.random.seed(0)
    expected = {in_a_child() for _ in range(4)}
    gt.random.seed(0)
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(in_a_child, [draw] * 4)) == expected
    assert len(expected) == 4


def test_a_child_can_draw_although_a_thread_of_its_parent_was_drawing():
    stop, drawing = threading.Event(), threading.Event()

    def busy():
        while not stop.is_set():
            drawing.set()
            gt.random.normal(10**6)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(busy)
        drawing.wait()
        try:
            assert len({in_a_child() for _ in range(3)}) == 3
        finally:
            stop.set()


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return draw()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_workers_of_a_data_loader_differ_in_every_epoch():
    def two_epochs():
        gt.random.seed(0)
        loader = torch.utils.data.DataLoader(
            Noise(), batch_size=None, num_workers=2, multiprocessing_context=FORK
        )
        return [*loader, *loader]

    numbers = two_epochs()
    assert len(set(numbers)) == 8
    assert two_epochs() == numbers
