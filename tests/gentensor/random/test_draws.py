"""The generator against its published answers, and the distributions against SciPy's."""

import mpmath
import numpy as np
import pytest
from scipy import stats

import gentensor as gt
from gentensor.algebras import Quaternion
from gentensor.random import _philox

COUNT = 100_000


def words(*halves):
    return [low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)]


def of_words(function, *columns):
    return gt.map(function, *(gt.tensor(np.array(c, np.uint64)) for c in columns))


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # The known answers that the authors of Philox publish.
        ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ((2**32 - 1,) * 4, (2**32 - 1,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_known_answers(counter, key, expected):
    found = of_words(_philox.philox, *words(*key), *words(*counter))
    assert [t.item() for t in found] == words(*expected)


def awkward_words(rng):
    edges = [0, 1, 2**11, 2**32 - 1, 2**32, 2**63, 2**64 - 2**11, 2**64 - 1]
    return rng.permutation(
        np.array(edges * 20 + rng.integers(0, 2**64, 200, np.uint64).tolist(), np.uint64)
    ).tolist()


def test_integers_are_the_whole_part_of_a_product(rng):
    columns = [awkward_words(rng) for _ in range(3)]
    found = of_words(lambda a, b, n: _philox.below(_philox.Bits(a, b), n), *columns)
    expected = [(a << 64 | b) * (n or 2**64) >> 128 for a, b, n in zip(*columns, strict=True)]
    assert found.tolist() == expected


def test_the_normal_transform_is_accurate(rng):
    columns = [awkward_words(rng) for _ in range(2)]
    found = of_words(lambda a, b: _philox.standard_normal(_philox.Bits(a, b)), *columns)
    with mpmath.workdps(30):
        u, v = ([mpmath.mpf(word >> 11) / 2**53 for word in column] for column in columns)
        exact = [
            mpmath.sqrt(-2 * mpmath.log(1 - a)) * mpmath.sinpi(b - 0.5)
            for a, b in zip(u, v, strict=True)
        ]
    np.testing.assert_allclose(found.numpy(), np.array(exact, float), rtol=2e-15)


def test_distributions():
    gt.random.seed(0)
    normal, again = (gt.random.normal(COUNT, mean=1, std=3).numpy() for _ in range(2))
    assert stats.kstest(normal, stats.norm(1, 3).cdf).pvalue > 1e-3
    assert stats.pearsonr(normal, again).pvalue > 1e-3
    assert stats.pearsonr(normal[1:], normal[:-1]).pvalue > 1e-3
    uniform = gt.random.uniform(COUNT, low=-1.5e308, high=1.5e308).numpy() / 1.5e308
    assert stats.kstest(uniform, stats.uniform(-1, 2).cdf).pvalue > 1e-3
    values, counts = np.unique(
        gt.random.integers(COUNT, low=-3, high=4).numpy(), return_counts=True
    )
    assert values.tolist() == list(range(-3, 4))
    assert stats.chisquare(counts).pvalue > 1e-3
    assert stats.binomtest(gt.random.bernoulli(COUNT, p=0.1).sum().item(), COUNT, 0.1).pvalue > 1e-3


@pytest.mark.parametrize("scalar", [gt.int8, gt.int64, gt.uint64])
def test_integers_over_the_whole_range(scalar, rng):
    low, high = int(np.iinfo(scalar).min), int(np.iinfo(scalar).max) + 1
    drawn = gt.random.integers(5000, scalar, low=low, high=high).numpy()
    assert np.histogram(drawn.astype(float), 4, (float(low), float(high)))[0].min() > 1100
    assert gt.random.integers(2, scalar, low=high - 1, high=high).tolist() == [high - 1] * 2


def test_every_device_draws_the_same_bits(device, threads):
    def draws(device):
        gt.random.seed(5)
        return [
            gt.random.normal((37, 3), Quaternion[gt.float32], device=device).numpy(),
            gt.random.normal(20_001, device=device).numpy(),
            gt.random.uniform(77, low=-2, device=device).numpy(),
            gt.random.integers(77, low=-(2**62), high=3, device=device).numpy(),
            gt.random.bernoulli(77, device=device).numpy(),
        ]

    expected = draws("cpu")
    threads(2)
    for found, wanted in zip(draws(device), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("change", [{"generator": "other"}, {"key": -1}, {"draw": 2**64}])
def test_a_damaged_state_is_refused(change):
    state = gt.random.get_state()
    with pytest.raises(ValueError, match="what get_state gave"):
        gt.random.set_state(state | change)
    assert gt.random.get_state() == state


@pytest.mark.parametrize("as_data", [list, np.array, gt.tensor])
def test_a_mean_broadcasts_against_the_components(as_data):
    mean, algebra = [1.0, 2.0, 3.0, 4.0], Quaternion[gt.float32]
    gt.random.seed(0)
    centred = gt.random.normal(3, algebra, std=2).numpy()
    gt.random.seed(0)
    moved = gt.random.normal(3, algebra, mean=as_data(mean), std=2, requires_grad=True)
    assert moved.algebra is algebra
    np.testing.assert_allclose(moved.numpy(), centred + mean, atol=1e-6)
