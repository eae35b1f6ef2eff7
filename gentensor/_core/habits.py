"""What to write in place of names that users bring from PyTorch and NumPy. Only errors read it."""

from __future__ import annotations

from collections.abc import Iterable

ATTRIBUTES = {
    "clone": "t.copy()",
    "cpu": 't.to("cpu")',
    "cuda": 't.to("cuda")',
    "data": "t.detach()",
    "dtype": "t.algebra, which names the scalar too",
    "float": "t.astype(gt.float32), or an algebra such as Quaternion[gt.float32]",
    "imag": "a field, such as t.im or t.x",
    "numel": "t.size",
    "permute": "t.transpose(axes)",
    "real": "a field, such as t.re or t.w",
    "requires_grad_": "t.requires_grad = True",
    "unsqueeze": "gt.expand_dims(t, axis)",
    "view": "t.reshape(shape)",
    "zero_": "t[...] = 0, or t.grad = None to clear a gradient",
}

FUNCTIONS = {
    "Tensor": "gt.tensor to make a tensor, and gt.GenTensor for its class",
    "array": "gt.tensor",
    "cat": "gt.concat",
    "clamp": "gt.clip",
    "empty": "gt.zeros",
    "from_numpy": "gt.asarray",
    "manual_seed": "gt.random.seed",
    "rand": "gt.random.uniform",
    "randint": "gt.random.integers",
    "randn": "gt.random.normal",
    "unsqueeze": "gt.expand_dims",
}

_KEYWORDS = {
    "dim": "write axis=",
    "dtype": "functions that make a tensor take it as algebra=, and astype converts one",
    "keepdim": "write keepdims=",
    "out": "assign the result, as in out[...] = result",
    "size": "write shape=",
}


def explain_keywords(error: TypeError, keywords: Iterable[str]) -> None:
    """Add this library's spelling to the message of a call that failed on another's keyword."""
    for name in _KEYWORDS.keys() & keywords:
        start, refusal, _ = str(error).partition(f"unexpected keyword argument {name!r}")
        if refusal:
            error.args = (f"{start}{refusal}; {_KEYWORDS[name]}",)
