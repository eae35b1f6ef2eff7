"""Fills the interface through which a tensor's methods reach the operations."""

from __future__ import annotations

from collections.abc import Callable

from gentensor._core.operations import Operations
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import (
    assignment,
    conversion,
    copying,
    elements,
    exchange,
    objects,
    printing,
    views,
)
from gentensor._ops import numpy_functions, operators
from gentensor._ops.contracting import multilinear
from gentensor._ops.elementwise import mapping
from gentensor._ops.gradients import autograd, cotangents
from gentensor._ops.reducing import means, ordering, reductions, scans, statistics
from gentensor._ops.shaping import indexing, shapes


def fill(inv: Callable[[Tensor], Tensor], map_with_numba: mapping.OtherCompiler) -> None:
    """The arguments are what comes from the layers above this one."""
    mapping.other_compilers["numba"] = map_with_numba
    operations: Operations[Tensor] = Operations(
        binary=operators.binary,
        reflected=operators.reflected,
        compare=operators.compare,
        update=assignment.update,
        unary=operators.unary,
        elementwise=mapping.apply_elementwise,
        backward=autograd.backward,
        retain_grad=autograd.retain_grad,
        as_cotangent=cotangents.as_cotangent,
        refresh=views.refresh,
        components=views.components,
        limbs=views.limbs,
        field=views.field,
        getitem=indexing.getitem,
        setitem=indexing.setitem,
        assign=assignment.assign,
        copy=copying.copy,
        copy_objects=objects.copied,
        to=copying.to,
        astype=conversion.astype,
        reshape=views.reshape,
        transpose=shapes.transpose,
        squeeze=shapes.squeeze,
        swapaxes=shapes.swapaxes,
        to_numpy=exchange.to_numpy,
        as_numpy=exchange.as_numpy,
        numpy_function=numpy_functions.call,
        to_dlpack=exchange.to_dlpack,
        dlpack_device=exchange.dlpack_device,
        to_list=elements.to_list,
        text=printing.tensor_repr,
        html=printing.tensor_html,
        contents=exchange.contents,
        pickled=exchange.pickled,
        restore=exchange.restore,
        sum=reductions.sum,
        mean=means.mean,
        prod=scans.prod,
        max=ordering.max,
        min=ordering.min,
        argmax=ordering.argmax,
        argmin=ordering.argmin,
        argsort=ordering.argsort,
        var=statistics.var,
        std=statistics.std,
        any=statistics.any,
        all=statistics.all,
        cumsum=scans.cumsum,
        cumprod=scans.cumprod,
        dot=multilinear.dot,
        inv=inv,
    )
    setattr(GenTensor, "_operations", operations)  # noqa: B010
