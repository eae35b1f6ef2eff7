"""A wrapped call as `torch.compile` traces it.

Dynamo cannot follow gentensor's Python, and must not. So it is shown only the flat tensors, and a
function that runs at compile time chooses the program and guards the edition.
"""

from __future__ import annotations

from typing import cast
from weakref import WeakValueDictionary

import torch
from torch._dynamo.comptime import ComptimeContext, comptime
from torch._dynamo.exc import TorchDynamoException
from torch._dynamo.guards import GuardBuilder, _get_closure_vars, install_guard
from torch._dynamo.variables import ListVariable, UnspecializedNNModuleVariable
from torch._dynamo.variables.builder import SourcelessBuilder
from torch._dynamo.variables.tensor import SymNodeVariable
from torch._guards import Guard, Source
from torch.utils import _pytree as pytree

from gentensor._bridge import calls, programs, tracers, wrapper
from gentensor._bridge.apart import NoOperatorError
from gentensor._bridge.calls import Outline
from gentensor._bridge.editions import Edition
from gentensor._bridge.tracing import FAILURES, Tracing
from gentensor._bridge.wrapper import Wrapper
from gentensor._core.precision import current_mode

_TRACINGS: WeakValueDictionary[str, Tracing] = WeakValueDictionary()
"""By the names of their programs. The guard of a compiled graph keeps its own alive."""


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _operate(name: str, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    results = _TRACINGS[name].operate(programs.named(name).origin, tensors)
    # A compiled backward pass cannot view a lazily conjugated gradient as reals, but can negate it.
    return tuple(y.neg().neg() if y.is_complex() and y.requires_grad else y for y in results)


def _guard(source: Source, edition: Edition, tracing: Tracing | None) -> None:
    """The graph serves any wrapper whose edition is of this kind, as for the blocks of a model."""
    mode, others = current_mode(), edition.others

    def holds(module: object, keep: object = tracing) -> bool:
        if not isinstance(module, Wrapper) or current_mode() != mode:
            return False
        is_transformed = torch._C._are_functorch_transforms_active()
        edition_of = module._traced_edition if is_transformed else module._edition
        try:
            return edition_of(others).kind is edition.kind
        except RuntimeError:  # The call itself will raise it.
            return False

    def create(builder: GuardBuilder, guard: Guard) -> None:
        # Dynamo may skip a guard on a module whose attributes are as they were, but not this one.
        reason = f"the settings of the wrapped gentensor layer {source.name} are unchanged"
        builder.add_python_lambda_leaf_guard_to_root(
            [f"holds({source.name})"], [reason], {**_get_closure_vars(), "holds": holds}, False
        )

    install_guard(source.make_guard(create))


def _choose(context: ComptimeContext) -> tuple[str, object, tuple[int, ...]]:
    """The name of the program, its results without their tensors, and the places of those."""
    names = ("module", "skeleton", "places", "complexes", "tensors")
    module, skeleton, places, complexes, listed = (
        context.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker()
        for name in names
    )
    tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    tensors = [x.as_proxy().node.meta["example_value"] for x in cast(ListVariable, listed).items]
    try:
        constants = skeleton.as_python_constant()
    except (NotImplementedError, TorchDynamoException):
        raise NoOperatorError("one of its arguments is neither a tensor nor a constant") from None
    if module.source is None:
        raise NoOperatorError("it is wrapped inside the compiled function")
    leaves, spec = pytree.tree_flatten(constants)
    arguments = Outline(
        spec, tuple(leaves), places.as_python_constant(), complexes.as_python_constant()
    )
    own = cast(Wrapper, cast(UnspecializedNNModuleVariable, module).value)
    edition = own._traced_edition(arguments.others)
    tracing = wrapper.caller_of(edition, arguments, arguments.key).tracing
    if len(tensors) != tracing.call.count:
        raise NoOperatorError("the module has lost a buffer; wrap it again")
    must_be_whole = tracer.one_graph or tracer.error_on_graph_break or tracer.export
    if edition.obstacle and not must_be_whole:
        raise NoOperatorError(edition.obstacle)
    trial = tracing.trial(tensors)
    if trial.reads and not must_be_whole:
        raise NoOperatorError("it reads values, which its shapes may depend on")
    program = tracing.program(trial.outcome, torch.is_grad_enabled())
    _guard(module.source, edition, tracing)
    _TRACINGS[program.name] = tracing
    if tracer.export:
        wrapper.exported.add(program)
    outline = program.outcome.outline
    return program.name, outline.rebuilt([None] * program.count), outline.places


def _plan_at_compile_time(context: ComptimeContext) -> None:
    tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    plan: object
    try:
        plan = _choose(context)
    except FAILURES as error:  # An eager call has no such obstacle, or raises the same itself.
        plan = str(error)
    tracer.symbolic_locals["plan"] = SourcelessBuilder.create(tracer, plan)


def _plan(
    module: Wrapper,
    skeleton: object,
    places: tuple[int, ...],
    complexes: tuple[bool, ...],
    tensors: list[torch.Tensor],
) -> str | tuple[str, object, tuple[int, ...]]:
    """What `_choose` gives for these arguments, or else why the call cannot be in the graph."""
    plan = "it was not traced"
    comptime(_plan_at_compile_time)
    return plan


def _fix_at_compile_time(context: ComptimeContext) -> None:
    tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    number = tracer.symbolic_locals["number"].realize()
    if isinstance(number, SymNodeVariable):
        tracer.symbolic_locals["number"] = SourcelessBuilder.create(tracer, number.evaluate_expr())


def _fixed(number: object) -> object:
    """An argument that Dynamo has made symbolic goes back to being a guarded constant."""
    if isinstance(number, int | float):
        comptime(_fix_at_compile_time)
    return number


def traced(module: Wrapper, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    leaves, spec = pytree.tree_flatten((args, kwargs))
    places = tuple([n for n, x in enumerate(leaves) if isinstance(x, torch.Tensor)])
    complexes = tuple([leaves[n].is_complex() for n in places])
    rest = [None if n in places else _fixed(x) for n, x in enumerate(leaves)]
    tensors = [module._twin(name) for name in module._names]
    tensors += [calls.as_reals(leaves[n]) for n in places]
    plan = _plan(module, pytree.tree_unflatten(rest, spec), places, complexes, tensors)
    if isinstance(plan, str):
        return tracers.outside_the_graph(plan, module._run, args, kwargs)
    name, skeleton, places = plan
    leaves, spec = pytree.tree_flatten(skeleton)
    for place, y in zip(places, _operate(name, *tensors), strict=True):
        leaves[place] = y
    return pytree.tree_unflatten(leaves, spec)
