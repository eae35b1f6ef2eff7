"""`Module`, which finds the tensors and the other modules among its attributes."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextvars import ContextVar
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar, cast

from gentensor._core import calls, tape
from gentensor._core.tensor import AlgebraOf, Data, Element, GenTensor, Tensor
from gentensor._core.versions import Version
from gentensor._data import assignment, copying, views
from gentensor._ops.training import optimised
from gentensor._ops.training.states import checked_state
from gentensor.algebras.protocol.nesting import Nested
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import DeviceError
from gentensor.nn._arguments import check_arguments
from gentensor.nn._assignment import admitted, as_call, run_as_call
from gentensor.nn._containers import Path, contents
from gentensor.nn._hidden import refuse_hidden_weights
from gentensor.nn._ledger import Holder, Ledger, living
from gentensor.nn._listing import Listing
from gentensor.nn._refusals import check_result, state_places
from gentensor.nn._scalars import convert_state
from gentensor.nn._state import (
    Place,
    Role,
    coordinates_in,
    follow_wrappers,
    own_places,
    role_of,
    state_in,
    walk,
)
from gentensor.nn._ties import rebind, tie, ties_of, without_repeats

R = TypeVar("R", covariant=True)

_changing_mode: ContextVar[frozenset[int]] = ContextVar("changing_mode", default=frozenset())
"""The ids of the modules whose `train` is under way, since a layer may refer to its parent."""

Pickled: TypeAlias = tuple[
    dict[str, Any], Mapping[Any, tuple[views.Description | views.Select, Tensor]]
]
"""A module's attributes and its ties. The place of a whole attribute may be just its name.

Release 0.1.0 pickled how a view is taken as a function.
"""


class _HasForward(Protocol[R]):
    """Lets a type checker see that a call of a module gives what its own `forward` does."""

    def forward(self, *args: Any, **kwargs: Any) -> R: ...


class UnmatchedKeys(NamedTuple):
    """The names that only the module has, and those that only the loaded state has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix and name else prefix or name


def _as_path(place: Path | str) -> Path:
    return place if isinstance(place, tuple) else (place,)


def modules_in(module: Module) -> list[tuple[str, Module]]:
    """The module and those inside it, with their dotted names."""
    found = (item for item in walk(module, (), set()) if len(item) == 2)
    return [(".".join(map(str, path)), each) for path, each in found if isinstance(each, Module)]


def tie_again(module: Module) -> None:
    """Take the views of parameters anew, once those have other memory."""
    for _, each in modules_in(module):
        tie(each, ties_of(each))


def _size_note(module: Module) -> str:
    """The comment that follows a printed module, if it has parameters."""
    weights = [t for t in state_in(module) if t._is_leaf]
    count = sum(t.size for t in weights)
    reals = sum(t.size * t._layout.width for t in weights)
    if not count:
        return ""
    note = f"  # {count:,} parameters"
    return note if reals == count else f"{note}, {reals:,} reals"


class Module(Holder):
    """The base class of layers and models. Define `forward`, and call the module.

    Its state is the tensors among its attributes, also inside other modules, lists, tuples, dicts,
    deques, dataclasses, namespaces and object arrays. Those that require a gradient are its
    parameters. What a call stores is no part of it, unless it replaces state or is a new parameter.
    A view of a parameter, such as a tied weight, follows that parameter.

    A weight that is given a plain value stays a weight: freeze one with `requires_grad = False`.
    If a tensor that requires a gradient would be left out, `parameters` and `state_dict` raise.
    Unlike in PyTorch, a subclass need not call `super().__init__()`, and registers nothing.

    >>> import gentensor as gt
    >>> class Scale(gt.nn.Module):
    ...     def __init__(self):
    ...         self.weight = gt.ones(3, requires_grad=True)
    ...
    ...     def forward(self, x):
    ...         self.last = x * self.weight
    ...         return self.last
    >>> model = Scale()
    >>> model([1.0, 2.0, 3.0]).tolist(), list(model.state_dict())
    ([1.0, 2.0, 3.0], ['weight'])
    """

    training = True
    """Whether the module is in training mode, which `train` and `eval` set."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        check_arguments(cls, args, kwargs)
        self = super().__new__(cls)
        living[id(self)] = self
        vars(self)["_ledger"] = Ledger()  # Were it made by a call, that would change the module.
        if call := calls.running.get():
            call.built.append(self)
        return self

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        for name in ("forward", "__call__"):
            if isinstance(method := vars(cls).get(name), FunctionType):
                setattr(cls, name, as_call(method))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the result of a call. A subclass defines it, with any arguments."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self: _HasForward[R], *args: Any, **kwargs: Any) -> R:
        forward = self.forward
        if hasattr(forward, "is_call"):
            return forward(*args, **kwargs)
        return run_as_call(cast(Holder, self), forward, args, kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, admitted(self, name, value))

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._ledger.forget(name)

    def __getstate__(self) -> Pickled:
        follow_wrappers(self)
        attributes = {name: value for name, value in vars(self).items() if name != "_ledger"}
        places = [(place, role_of(place)) for place in own_places(self)]
        results = [place for place, role in places if role is Role.STORED and place.tensor._origin]
        held = set(map(id, state_in(self))) if results else set()
        for place in results:  # Their copies will be constants.
            check_result(place, self, held)
        stored = []
        for place, role in places:
            if role in (Role.STORED, Role.PASSING):
                stored.append(place.path)
            elif role is Role.TIE and len(place.path) == 1:
                attributes[str(place.path[0])] = None
        ties = {path: (views.described(how), base) for path, (how, base) in ties_of(self).items()}
        return {**attributes, "_stored": stored}, ties

    def __setstate__(self, state: Pickled) -> None:
        attributes, ties = dict(state[0]), state[1]
        attributes.pop("_running", None)
        stored = set(map(_as_path, attributes.pop("_stored", ())))
        vars(self).update(attributes)
        living[id(self)] = self
        for _, _, path, t in own_places(self):
            if path in stored or path[:1] in stored:
                self._ledger.stored.add(path[0], t)
                if t._is_leaf:
                    self._ledger.borrowed.add(path[0], t)
        for place, (how, base) in ties.items():
            select = how if callable(how) else views.from_description(how)
            tie(self, {_as_path(place): (select, base)})
        for name in attributes:
            self._ledger.note_attribute(name, vars(self)[name])
        self._ledger.copied_ties = list(map(_as_path, ties))
        for path in stored:
            self._ledger.note_scratch(str(path[0]))

    def _places(self) -> list[Place]:
        """Each tensor once, when it is certain that no weight is left out."""
        inner = (each._ledger.wrappers or () for _, each in modules_in(self))
        for wrapper in {wrapper for wrappers in inner for wrapper in wrappers}:
            wrapper.pass_on_changes()
        places = state_places(self)
        refuse_hidden_weights(self, [place.tensor for place in places])
        return places

    def _state(self) -> dict[str, Tensor]:
        return {place.name: place.tensor for place in self._places()}

    def parameters(self) -> list[Tensor]:
        """A list of the tensors to train, each once. Frozen weights are left out.

        Raises:
            ValueError: If an attribute holds a recorded result that stands for a weight.
            TypeError: If a weight is only in a set, a function or an object of some other kind.

        >>> import gentensor as gt
        >>> [weight.shape for weight in gt.nn.Linear(3, 2).parameters()]
        [(3, 2), (2,)]
        """
        return [place.tensor for place in self._listed_weights()]

    def _listed_weights(self) -> list[Place]:
        """The places of the parameters, noted for the optimisers that may be made of them."""
        places = self._places()
        weights = [place for place in places if place.tensor._is_leaf]
        self._ledger.listing = listing = Listing(self, places)
        optimised.note_listing(listing, [place.tensor for place in weights])
        return weights

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> list[tuple[str, Tensor]]:
        """The tensors to train, each once, with their names in `state_dict`.

        Args:
            prefix: It is put before each name, with a dot.
            recurse: Whether to include the parameters of the modules inside this one.

        >>> import gentensor as gt
        >>> model = gt.nn.Sequential(gt.nn.Linear(3, 2))
        >>> [(name, weight.shape) for name, weight in model.named_parameters()]
        [('0.weight', (3, 2)), ('0.bias', (2,))]
        """
        places = [place for place in self._listed_weights() if recurse or not place.prefix]
        return [(_dotted(prefix, place.name), place.tensor) for place in places]

    def named_modules(self, *, prefix: str = "") -> list[tuple[str, Module]]:
        """This module and those inside it, each once, with their dotted names.

        Args:
            prefix: The name of this module, with which the others begin.

        >>> import gentensor as gt
        >>> model = gt.nn.Sequential(gt.nn.Linear(3, 2), gt.nn.Dropout(0.1))
        >>> [(name, type(module).__name__) for name, module in model.named_modules()]
        [('', 'Sequential'), ('0', 'Linear'), ('1', 'Dropout')]
        """
        return [(_dotted(prefix, name), module) for name, module in modules_in(self)]

    def zero_grad(self) -> None:
        """Set the `grad` of every parameter to None."""
        for tensor in state_in(self):  # One that was frozen may still have its last.
            tensor.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the parameters, frozen weights and buffers, by dotted name.

        Unlike PyTorch's, the tensors share no memory with the module, so training leaves them as
        they are. `gt.save` writes the dict to a file.

        >>> import gentensor as gt
        >>> list(gt.nn.Sequential(gt.nn.BatchNorm(3)).state_dict())
        ['0.weight', '0.bias', '0.running_mean', '0.running_var']
        """
        copies = {name: tensor.detach().copy() for name, tensor in self._state().items()}
        return copies | coordinates_in(self)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> UnmatchedKeys:
        """Copy in a state. If that raises, nothing is changed.

        Args:
            state: Tensors or arrays by dotted name, as `state_dict` gives.
            strict: Whether a missing or an extra entry is a `KeyError`. An entry of the wrong
                shape or algebra is always a `ShapeError` or an `AlgebraError`.

        Returns:
            The lists `missing_keys` and `unexpected_keys`.

        >>> import gentensor as gt
        >>> gt.nn.Linear(3, 2).load_state_dict({"bias": [1.0, 2.0], "gain": 3.0}, strict=False)
        UnmatchedKeys(missing_keys=['weight'], unexpected_keys=['gain'])
        """
        fixed = coordinates_in(self)
        own, unmatched = self._state() | fixed, UnmatchedKeys([], [])
        with tape.no_grad():
            state = without_repeats(self, own, state)
            if not strict and isinstance(state, Mapping):
                unmatched.missing_keys.extend(name for name in own if name not in state)
                unmatched.unexpected_keys.extend(name for name in state if name not in own)
                own = {name: tensor for name, tensor in own.items() if name in state}
                state = {name: state[name] for name in own}
            values = checked_state(own, state)
            for name in own.keys() & fixed:
                if (values[name] != own.pop(name)).any():
                    raise ValueError(
                        f"{name}: the saved sparse matrix has its entries in other places; build "
                        "the module with a matrix that has these coordinates"
                    )
            for name, tensor in own.items():
                if tensor._origin:  # A call computed it, and its memory may be the tape's.
                    rebind(tensor, tensor.copy())
                    tensor._origin, tensor._version = None, Version()
                assignment.assign(tensor, values[name])
        return unmatched

    def train(self, mode: bool = True) -> Self:
        """Set `training` on this module and those inside it, and return the module.

        An inner module that defines its own `train` is set through that method.

        Args:
            mode: True for training, or False for evaluation. `Dropout` and `BatchNorm` follow it.
        """
        done = {*_changing_mode.get(), id(self)}
        token = _changing_mode.set(frozenset(done))
        try:
            self.training = mode
            for _, module in modules_in(self):
                if id(module) in done:
                    continue
                if type(module).train is Module.train:
                    module.training = mode
                else:
                    module.train(mode)
                    done.update(id(inner) for _, inner in modules_in(module))
        finally:
            _changing_mode.reset(token)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`. Gradients are still recorded, except under `gt.no_grad()`."""
        return self.train(False)

    def to(self, device: str) -> Self:
        """Move the state to a device in place, and return the module.

        Optimisers go on holding the moved tensors. To change the scalar, use `astype`.

        Args:
            device: A name such as "cpu", "cuda" or "cuda:1".
        """
        if isinstance(device, type) or type(device).__name__ == "dtype":
            raise DeviceError(
                f"a module's to() takes a device, got {device!r}; to change the scalar, use "
                "astype, as in model.astype(gt.float64)"
            )
        target = find_device(device)
        away = [t for t in self._state().values() if t._device is not target]
        for t in away:
            t._version.writes += 1
            t._origin = None
            rebind(t, copying.to(t.detach(), target))
        tie_again(self)
        return self

    def astype(self, scalar: AlgebraOf) -> Self:
        """Convert the state of floats and its gradients in place, so that optimisers keep it.

        Args:
            scalar: A float scalar, such as `gt.bfloat16`. Running statistics stay float32 or wider.

        >>> import gentensor as gt
        >>> layer = gt.nn.BatchNorm(3, algebra=gt.algebras.Complex).astype(gt.bfloat16)
        >>> layer.bias.algebra, layer.running_mean.algebra
        (Complex[bfloat16], Complex[float32])
        """
        convert_state(self._places(), [module for _, module in modules_in(self)], scalar)
        tie_again(self)
        return self

    def extra_repr(self) -> str:
        """The settings that `print` shows after the module's name. A subclass may define it."""
        return ""

    def __repr__(self) -> str:
        members = [
            f"{'.'.join(map(str, path))}: {getattr(value, '__name__', None) or repr(value)}"
            for name, attribute in self._attributes()
            for path, value in contents(attribute, (name,))
            if callable(value) and not isinstance(value, type | Nested)
            if not str(name).startswith("_")
        ]
        body = textwrap.indent("".join(f"\n{member}" for member in members), "  ")
        if body:
            body += "\n"
        return f"{type(self).__name__}({self.extra_repr()}{body}){_size_note(self)}"


class Preserving(Module):
    """A layer whose result is of its input's algebra, as type checkers are told here."""

    if TYPE_CHECKING:

        def __call__(self, x: Data[Element], *args: Any, **kwargs: Any) -> GenTensor[Element]: ...


class Sequential(Module):
    """Calls each of its layers on the result of the one before.

    An index gives one layer, and a slice gives a `Sequential` of the same layers.

    Args:
        *layers: Modules, or any other callables of one argument, such as `nn.functional.relu`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> from gentensor.nn.functional import relu
    >>> model = gt.nn.Sequential(gt.nn.Linear(3, 2, algebra=Quaternion), relu, gt.abs2)
    >>> y = model(gt.ones((5, 3), model[0].algebra))
    >>> len(model), y.shape, y.algebra is gt.float32
    (3, (5, 2), True)
    """

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        if unfit := [layer for layer in layers if not callable(layer)]:
            raise TypeError(
                "Sequential takes callables, each as its own argument, as in Sequential(*layers); "
                f"got {unfit[0]!r}"
            )
        if classes := [x for x in layers if isinstance(x, type) and issubclass(x, Module)]:
            name = classes[0].__name__
            raise TypeError(f"Sequential got the class {name}; make a layer of it, as {name}(...)")
        self._layers = layers

    def forward(self, x: Any) -> Any:
        """The result of the last layer."""
        for layer in self._layers:
            x = layer(x)
        return x

    def _attributes(self) -> Iterable[tuple[Hashable, object]]:
        return [
            *enumerate(self._layers),
            *(item for item in super()._attributes() if item[0] != "_layers"),
        ]

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self._layers[index]) if isinstance(index, slice) else self._layers[index]

    def __len__(self) -> int:
        return len(self._layers)
