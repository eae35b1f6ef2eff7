"""A hidden Markov model, trained by gradients through the log semiring.

The chance of a sequence is a product of matrices. As a float it would underflow within a hundred
steps, so its factors are logarithms: `LogSemiring` makes `@` and `*` mean the same for those.
"""

import itertools

import numpy as np

import gentensor as gt
from gentensor.algebras import LogSemiring
from gentensor.nn.functional import log_softmax

START = np.array([0.6, 0.3, 0.1])
MOVES = np.array([[0.85, 0.15, 0.0], [0.0, 0.8, 0.2], [0.25, 0.0, 0.75]])
EMISSIONS = np.array([[0.7, 0.2, 0.05, 0.05], [0.05, 0.8, 0.1, 0.05], [0.05, 0.05, 0.3, 0.6]])


def draw(chances, random):
    """An outcome for each row of chances."""
    return (random.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def sample(sequences, length, random):
    """The symbols that the true model emits, as `(length, sequences)`."""
    states, symbols = draw(np.tile(START, (sequences, 1)), random), []
    for _ in range(length):
        symbols.append(draw(EMISSIONS[states], random))
        states = draw(MOVES[states], random)
    return np.array(symbols)


def log_likelihoods(start, moves, emissions, symbols):
    """The forward algorithm, for each sequence. The model is given by logarithms of chances."""
    start, moves, emissions = (gt.map(LogSemiring, t) for t in (start, moves, emissions))
    first, *rest = emissions.T[symbols]
    chances = start * first
    for emitted in rest:
        chances = (chances @ moves) * emitted
    return chances.sum(axis=-1).value


def by_every_path(symbols):
    """The true model's log-likelihood of one short sequence."""
    paths = np.array(list(itertools.product(range(len(START)), repeat=len(symbols))))
    chances = START[paths[:, 0]] * MOVES[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return np.log((chances * EMISSIONS[paths, symbols].prod(axis=1)).sum())


def main(sequences=100, length=120, steps=150):
    """Returns the loss for a symbol, that of the true model, and the largest error in a chance."""
    random = np.random.default_rng(0)
    symbols = gt.tensor(sample(sequences, length, random))
    truth = [gt.log(gt.tensor(chances, gt.float32)) for chances in (START, MOVES, EMISSIONS)]
    short = symbols[:7, :1]
    assert np.isclose(log_likelihoods(*truth, short).item(), by_every_path(short.numpy()[:, 0]))

    # It starts with states that tend to last, and knows nothing of what they emit.
    guesses = np.zeros(3), np.eye(3), random.normal(0, 0.3, EMISSIONS.shape)
    scores = [gt.tensor(guess, gt.float32, requires_grad=True) for guess in guesses]
    optimizer = gt.optim.Adam(scores, lr=0.15)

    def loss_of(model):
        return -log_likelihoods(*model, symbols).mean() / length

    for step in range(steps):
        optimizer.zero_grad()
        loss = loss_of([log_softmax(t) for t in scores])
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            print(f"step {step:3}: {loss.item():.4f} nats a symbol")

    _, moves, emissions = (gt.exp(log_softmax(t.detach())).numpy() for t in scores)
    error = min(  # The states may have been learnt in any order.
        max(abs(moves[np.ix_(order, order)] - MOVES).max(), abs(emissions[order] - EMISSIONS).max())
        for order in map(list, itertools.permutations(range(3)))
    )
    learnt, true = loss.item(), loss_of(truth).item()
    print(f"The loss is {learnt:.4f}, and the true model's is {true:.4f}.")
    print(f"The chances of moves and emissions are right to within {error:.3f}.")
    assert learnt < true + 0.01
    assert error < 0.1
    return learnt, true, error


if __name__ == "__main__":
    main()
