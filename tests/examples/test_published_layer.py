import pytest

from examples import published_layer


def test_the_swapped_model_trains_as_the_published_one_does(capsys):
    theirs, ours = published_layer.main(steps=5)
    assert ours == pytest.approx(theirs, rel=1e-5)
    assert ours[-1] < ours[0]
    assert "as swapped" in capsys.readouterr().out
