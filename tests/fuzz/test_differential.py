"""Both compilers against the reference evaluator, in values and gradients."""

import numpy as np
import pytest

import gentensor as gt
from tests.fuzz.cases import Case
from tests.fuzz.devices import TARGETS, GuardedCpu, GuardedEmulator, GuardedReference


def results_on(device, seed):
    case = Case(seed, device)
    try:
        return [t.numpy() for t in case.run()], gt.epsilon(
            case.leaves[0]
        ) if case.layout.scalar.is_float else 0
    finally:
        print(case.algebra, case.steps)
        device.check_guards()


def compare(device, seed):
    """Whole numbers are exact until they outgrow the scalar, and ties then share inexactly."""
    (expected, epsilon), (found, _) = results_on(GuardedReference(), seed), results_on(device, seed)
    for ours, theirs in zip(found, expected, strict=True):
        assert not np.isnan(theirs).any()
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1) if epsilon else 0
        if epsilon:
            np.testing.assert_allclose(
                ours, theirs, rtol=0, atol=300 * max(epsilon, 1e-16) * scale, strict=True
            )
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.seeds(18)
def test_the_cpu_with_each_instruction_set(seed, threads):
    rng = np.random.default_rng(seed)
    device = GuardedCpu([*TARGETS.values()][seed % len(TARGETS)], rng)
    threads(int(rng.integers(1, 5)))
    compare(device, seed)


@pytest.mark.seeds(3)
def test_the_emulator(seed, emulator):
    compare(GuardedEmulator(np.random.default_rng(seed)), seed)
