"""Gives the reference the constructors that the source does not spell out, such as an algebra's."""

import inspect

import griffe


def _parameter(found):
    default = None if found.default is found.empty else repr(found.default)
    annotation = getattr(found.annotation, "__name__", str(found.annotation))
    return griffe.Parameter(
        found.name,
        annotation=None if found.annotation is found.empty else annotation,
        kind=griffe.ParameterKind[found.kind.name.lower()],
        default=default,
    )


class Constructors(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        has_arguments = cls.docstring and "Args:" in cls.docstring.value
        written = cls.members.get("__init__")
        if not has_arguments or (written and len(written.parameters) > 1):
            return
        signature = inspect.signature(griffe.dynamic_import(cls.path))
        own = map(_parameter, signature.parameters.values())
        parameters = griffe.Parameters(griffe.Parameter("self"), *own)
        cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))
