import pytest

from examples import hidden_markov


def test_training_finds_the_model_that_made_the_data():
    learnt, true, error = hidden_markov.main(sequences=300, length=20, steps=80)
    assert learnt == pytest.approx(true, abs=0.005)
    assert error < 0.06
