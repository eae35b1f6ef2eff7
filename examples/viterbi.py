"""The likeliest hidden states of a Markov chain, by a semiring that remembers its choices."""

import itertools
import math

import numpy as np

import gentensor as gt
from gentensor.testing import check_laws


class Best(gt.Algebra, laws=gt.laws.commutative_semiring):
    """A cost with a label. `+` keeps the lower cost, and `*` adds both costs and labels."""

    cost: gt.Scalar
    via: gt.int64
    zero, one = (math.inf, math.inf), (0, 0)  # An integer's infinity is the end of its range.

    def __add__(self, other):
        # At a tie the lower label wins. If the left operand won, `+` would not commute.
        ties = (self.cost == other.cost) & (self.via <= other.via)
        return gt.where((self.cost < other.cost) | ties, self, other)

    def __mul__(self, other):
        cost = self.cost + other.cost
        return Best(cost, gt.where(cost == math.inf, math.inf, self.via + other.via))


def viterbi(start, moves, emissions):
    """The cheapest path and its cost, from the costs of first states, moves and observations."""
    # Each move is labelled with the state that it leaves, so a product tells the best of those.
    labelled = gt.from_fields(Best, cost=moves, via=np.arange(len(moves))[:, None])
    costs, previous = gt.tensor(start + emissions[0]), []
    for emission in emissions[1:]:
        step = gt.from_fields(Best, cost=costs, via=0) @ labelled
        costs = step.cost + emission
        previous.append(step.via.tolist())
    end = gt.from_fields(Best, cost=costs, via=np.arange(len(moves))).sum().item()
    path = [end.via]
    for best in reversed(previous):
        path.append(best[path[-1]])
    return path[::-1], end.cost


def main(states=4, steps=8):
    """Returns the path and its cost, and the same from trying every path."""
    check_laws(Best)
    random = np.random.default_rng(0)
    # A cost is minus the logarithm of a chance. These are whole, so that many paths tie.
    start, moves, emissions = (
        random.integers(1, 3, shape).astype(float)
        for shape in (states, (states, states), (steps, states))
    )
    moves += 2 * np.eye(states)  # The chain seldom stays where it is.
    path, cost = viterbi(start, moves, emissions)

    every = np.array(list(itertools.product(range(states), repeat=steps)))
    costs = start[every[:, 0]] + emissions[np.arange(steps), every].sum(axis=1)
    costs += moves[every[:, :-1], every[:, 1:]].sum(axis=1)
    cheapest = every[costs == costs.min()].tolist()
    expected = min(cheapest, key=lambda path: path[::-1])
    print(f"The path {path} costs {cost:g}. The least of all {len(every):,} is {costs.min():g}.")
    print(f"{len(cheapest)} paths tie, and the one with the lowest last states is {expected}.")
    assert len(cheapest) > 1
    assert (path, cost) == (expected, costs.min())
    return (path, cost), (expected, costs.min())


if __name__ == "__main__":
    main()
