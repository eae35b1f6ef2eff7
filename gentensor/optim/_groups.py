"""Parameter groups: how they are given and checked, and the mappings that show them.

Each option of each group is an attribute of the optimiser, since that is where `gt.compile` looks
for changes. Those of the first group have their plain names.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Protocol, TypeAlias

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data.options import without_gradient

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Mapping[str, object]]
"""Tensors, named tensors, or groups: each a dict of "params" and the options that differ."""

_REFUSED_KEYS = ("maximize", "decoupled_weight_decay", "learning_rate")
"""They would change a step in another library, so they must not pass for the user's own entries."""

_MISSPELLING_RATIO = 0.86
"""By difflib's measure, "beta" is this close to "betas", and "max_momentum" not to "momentum"."""


def as_parameters(params: Iterable[object]) -> list[Tensor]:
    if isinstance(params, GenTensor):
        raise TypeError("an optimiser takes a list of tensors; put this one in a list")
    given = list(params)
    listed = list({id(t): t for t in given if isinstance(t, GenTensor)}.values())
    if not given and isinstance(params, Iterator):
        raise ValueError("this iterator of parameters is empty or used up; keep them in a list")
    if any(isinstance(parameter, Mapping) for parameter in given):
        raise TypeError("expected tensors, got a parameter group; pass its 'params'")
    if foreign := [type(x) for x in given if not isinstance(x, GenTensor)]:
        raise TypeError(
            f"gt.optim takes gentensor's tensors, got {foreign[0].__module__}."
            f"{foreign[0].__name__}; pass a module's parameters(), or use torch.optim for a "
            "PyTorch model, also one that holds wrapped layers"
        )
    if any(parameter._origin for parameter in listed):
        raise TypeError(
            "an optimiser takes tensors that no recorded operation has made; make a parameter "
            "with gt.tensor(value, requires_grad=True)"
        )
    if any(parameter._view and not parameter._view.on_tape for parameter in listed):
        raise TypeError("a view of a parameter gets no gradient; pass the parameter itself")
    return listed


def _in_order(params: object) -> list[object]:
    if isinstance(params, set | frozenset):
        raise TypeError("a set has no order for a saved state to follow; pass a list of tensors")
    if isinstance(params, GenTensor):
        raise TypeError("an optimiser takes a list of tensors; put this one in a list")
    if isinstance(params, Mapping):
        raise TypeError(
            "expected a list, got a dict; pass model.parameters(), or parameter groups in a list"
        )
    if not isinstance(params, Iterable):
        raise TypeError(
            f"expected a list of tensors, got {type(params).__name__}; pass model.parameters()"
        )
    if not (listed := list(params)) and isinstance(params, Iterator):
        raise ValueError("this iterator of parameters is empty or used up; keep them in a list")
    return listed


def as_groups(params: Params) -> list[Mapping[str, object]]:
    """What an optimiser's constructor was given. A list of tensors is one group."""
    items = _in_order(params)
    groups: list[Mapping[str, object]] = [item for item in items if isinstance(item, Mapping)]
    if groups and len(groups) < len(items):
        raise TypeError("tensors and parameter groups are mixed; put the tensors in a group too")
    return groups or [{"params": items}]


def _without_name(item: object) -> object:
    is_named = isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)
    return item[1] if isinstance(item, tuple) and is_named else item


def parameters_of(group: Mapping[str, object]) -> list[Tensor]:
    if not isinstance(group, Mapping):
        raise TypeError(f"a parameter group is a dict, got {type(group).__name__}")
    if "params" not in group:
        raise ValueError(f"a parameter group needs 'params', but has only {list(group)}")
    params = group["params"]
    items = [params] if isinstance(params, GenTensor) else _in_order(params)
    return as_parameters(list(map(_without_name, items)))


def checked_options(options: dict[str, Any]) -> dict[str, Any]:
    """The keys are names of options, or of the attributes that hold them."""
    for key, value in options.items():
        name = option_in(key)
        if name == "betas":
            if len(value) != 2 or not all(0 <= without_gradient(name, beta) < 1 for beta in value):
                raise ValueError(f"betas must be two numbers from 0 up to but not 1, got {value}")
            options[key] = tuple(map(float, value))
        elif not without_gradient(name, value) >= 0 or (
            name in ("rho", "alpha", "dampening") and value > 1
        ):
            wrong = "negative or above 1" if value > 1 else "negative"
            raise ValueError(f"{name} must not be {wrong}, got {value}")
    return options


def check_own_key(key: str, options: Sequence[str]) -> None:
    """A group may hold entries of the user's own, but none that was meant as an option."""
    if not isinstance(key, str):
        raise TypeError(f"the keys of a parameter group are strings, got {key!r}")
    is_misspelt = difflib.get_close_matches(key.lower(), options, cutoff=_MISSPELLING_RATIO)
    if is_misspelt or key in _REFUSED_KEYS:
        raise ValueError(
            f"{key!r} in a parameter group would have no effect; this optimiser's options are "
            + ", ".join(options)
        )


def attribute_for(number: int, option: str) -> str:
    """The name under which an optimiser and its saved state hold an option of a group."""
    return f"group{number}.{option}" if number else option


def option_in(attribute: str) -> str:
    return attribute.rpartition(".")[2]


def without_own_entries(
    state: Mapping[str, object], sizes: tuple[int, ...]
) -> tuple[dict[str, object], list[dict[str, object]]]:
    """A saved state for groups of these sizes, and apart from it the user's entries in each."""
    if not isinstance(state, Mapping):
        raise TypeError(f"a state is a dict, as state_dict() gives; got {type(state).__name__}")
    rest, saved = dict(state), state.get("group_sizes")
    if isinstance(saved, tuple | list) and tuple(saved) != sizes:
        raise ValueError(
            f"the state is of groups of {tuple(saved)} parameters, but the optimiser's have {sizes}"
        )
    if saved is None and len(sizes) > 1:
        raise ValueError(f"the state is of one parameter group, but the optimiser has {len(sizes)}")
    entries = rest.pop("own_entries", [{}] * len(sizes))
    if not isinstance(entries, list) or list(map(type, entries)) != [dict] * len(sizes):
        raise ValueError(f"own_entries: expected a list of {len(sizes)} dicts, got {entries!r}")
    return rest, entries


class _Grouped(Protocol):
    params: list[Tensor]
    _options: tuple[str, ...]
    _group_sizes: tuple[int, ...]
    _own_entries: tuple[dict[str, object], ...]


class ParamGroup(MutableMapping[str, Any]):
    """One of an optimiser's `param_groups`. It acts as a dict, whose changes the optimiser follows.

    It has "params", each option, and any entries of the user's own, such as a name.
    """

    __slots__ = ("_number", "_optimizer")

    def __init__(self, optimizer: _Grouped, number: int) -> None:
        self._optimizer, self._number = optimizer, number

    def _place(self) -> tuple[object, int]:
        """All that `gt.compile` has to look at."""
        return self._optimizer, self._number

    @property
    def _own(self) -> dict[str, object]:
        return self._optimizer._own_entries[self._number]

    def __getitem__(self, key: str) -> Any:
        optimizer, number = self._optimizer, self._number
        if key == "params":
            start = sum(optimizer._group_sizes[:number])
            return tuple(optimizer.params[start : start + optimizer._group_sizes[number]])
        if key in optimizer._options:
            return vars(optimizer)[attribute_for(number, key)]
        return self._own[key]

    def __setitem__(self, key: str, value: object) -> None:
        if key == "params":
            raise TypeError("the parameters of a group are fixed; use add_param_group for more")
        if key in self._optimizer._options:
            vars(self._optimizer).update(checked_options({attribute_for(self._number, key): value}))
        else:
            check_own_key(key, self._optimizer._options)
            self._own[key] = value

    def __delitem__(self, key: str) -> None:
        if key == "params" or key in self._optimizer._options:
            raise TypeError(f"a parameter group cannot do without {key!r}")
        del self._own[key]

    def __iter__(self) -> Iterator[str]:
        return iter(("params", *self._optimizer._options, *self._own))

    def __len__(self) -> int:
        return 1 + len(self._optimizer._options) + len(self._own)

    def copy(self) -> dict[str, object]:
        """The present entries, as a plain dict."""
        return dict(self)

    __copy__ = copy

    def __repr__(self) -> str:
        return repr(dict(self))
