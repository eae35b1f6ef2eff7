import pytest

from examples import n_body


def test_only_the_equivariant_network_keeps_its_error_when_rotated():
    errors = n_body.main(steps=400)
    plain, rotated = errors["equivariant"]
    assert rotated == pytest.approx(plain, rel=1e-3)
    assert plain < 0.02
    assert errors["mlp"][0] < 0.25 < 1 < errors["mlp"][1]
