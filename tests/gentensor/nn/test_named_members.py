import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn


def twins():
    """One structure in both libraries, with a shared layer and a buffer."""
    models = []
    for library, norm in [(nn, nn.BatchNorm), (torch.nn, torch.nn.BatchNorm1d)]:
        model, shared = library.Module(), library.Linear(3, 3)
        model.body = library.Sequential(shared, library.Sequential(norm(3), shared))
        model.head = library.Linear(3, 2)
        models.append(model)
    return models


def names(pairs):
    return [name for name, _ in pairs]


@pytest.mark.parametrize("prefix", ["", "model"])
@pytest.mark.parametrize("form", [lambda model: model, gt.compile], ids=["plain", "compiled"])
def test_names_are_pytorchs(form, prefix):
    ours, theirs = twins()
    ours = form(ours)
    assert names(ours.named_parameters(prefix)) == names(theirs.named_parameters(prefix))
    assert names(ours.named_modules(prefix=prefix)) == names(theirs.named_modules(prefix=prefix))
    assert [id(t) for _, t in ours.named_parameters()] == list(map(id, ours.parameters()))
    assert dict(ours.named_modules())["body.1"] is ours.body[1]
    assert ours.named_parameters(recurse=False) == []
    assert names(ours.head.named_parameters(recurse=False)) == ["weight", "bias"]


def test_frozen_and_tied_weights_are_left_out_as_by_parameters():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2))
    model[1].weight = model[0].weight.T
    model[0].bias.requires_grad = False
    assert names(model.named_parameters()) == ["0.weight", "1.bias"]


def test_an_optimiser_made_from_the_names_notices_a_replaced_layer():
    model = nn.Module()
    model.layers = [nn.Linear(2, 2)]
    optimizer = gt.optim.SGD([t for _, t in model.named_parameters()])
    model.layers[0] = nn.Linear(2, 2)
    model.layers[0](gt.ones(2)).sum().backward()
    with pytest.raises(RuntimeError, match="was replaced after this optimiser was made"):
        optimizer.step()


@pytest.mark.parametrize("form", [lambda model: model, gt.compile], ids=["plain", "compiled"])
def test_a_partial_state(form, device):
    layer = nn.Linear(3, 2, device=device)
    before = layer.weight.numpy().copy()
    found = form(layer).load_state_dict({"bias": np.ones(2), "extra": "anything"}, strict=False)
    given = {"bias": torch.ones(2), "extra": torch.ones(1)}
    expected = torch.nn.Linear(3, 2).load_state_dict(given, strict=False)
    assert found._asdict() == expected._asdict()
    assert layer.bias.tolist() == [1, 1]
    np.testing.assert_array_equal(layer.weight.numpy(), before)
    assert form(layer).load_state_dict(layer.state_dict()) == ([], [])


def test_an_unfit_entry_of_a_partial_state_changes_nothing():
    model = nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 2))
    with pytest.raises(gt.ShapeError, match=r"1\.bias: expected shape \(2,\), got \(3,\)"):
        model.load_state_dict({"0.bias": np.ones(2), "1.bias": np.ones(3)}, strict=False)
    assert model[0].bias.tolist() == [0, 0]
    with pytest.raises(TypeError, match="a state is a dict"):
        model.load_state_dict([], strict=False)


def test_a_compiled_subclass_keeps_its_own_load_state_dict():
    class Renaming(nn.Linear):
        def load_state_dict(self, state):
            super().load_state_dict({name.lower(): value for name, value in state.items()})

    layer = Renaming(1, 1)
    gt.compile(layer).load_state_dict({"WEIGHT": [[2.0]], "BIAS": [3.0]})
    assert layer([1.0]).item() == 5
