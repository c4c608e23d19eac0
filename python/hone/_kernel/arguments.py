"""A kernel's arguments as Python passes them. The fields of a struct are operands of their own."""

from collections.abc import Mapping, Sequence
from typing import Any

from hone import _dispatch
from hone._eager import Function


class Arguments:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._fields = tuple(function.signature.options)
        self._places = {name: place for place, name in enumerate(function.arguments)}
        self._structs: dict[str, list[str]] = {}
        for name in function.arguments:
            struct, dot, member = name.partition(".")
            if dot:
                self._structs.setdefault(struct, []).append(member)
        self._names = list(dict.fromkeys(name.partition(".")[0] for name in function.arguments))
        counts = () if self._structs else range(len(self._names) + 1)
        self.left_out = {count: (None,) * (len(self._names) - count) for count in counts}
        """What completes so many positional arguments, where they need no other work."""

    def in_order(
        self, positional: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, object]]:
        """A value or None for each operand, and the shape fields that are given by name."""
        kernel, names = self._function.name, self._names
        if len(positional) > len(names):
            raise TypeError(f"{kernel} takes {names}, but {len(positional)} arguments are given")
        # PyTorch 2.6's compiler takes strict=False for True.
        named = dict(zip(names[: len(positional)], positional, strict=True))
        fields = {}
        for name, value in keywords.items():
            if name in named:
                raise TypeError(f"{kernel}: {name} is given twice")
            if name in names:
                named[name] = value
            elif name in self._fields:
                fields[name] = _dispatch.bool_as_int(value)
            else:
                known = list(dict.fromkeys([*names, *self._fields]))
                raise TypeError(f"{kernel} has no argument or field {name!r}. It has {known}")
        for struct, members in self._structs.items():
            for member, value in _members(struct, members, named.pop(struct, None)).items():
                named[f"{struct}.{member}"] = value
        return tuple([named.get(name) for name in self._function.arguments]), fields

    def has_an_array(self, keywords: Mapping[str, Any]) -> bool:
        return any(
            name in self._structs or not self._function.scalars[self._places[name]]
            for name in keywords
            if name in self._names and name not in self._fields
        )

    def by_name(self, operands: Sequence[Any]) -> dict[str, Any]:
        """The reverse of in_order(), with a dict for each struct."""
        named = dict(zip(self._function.arguments, operands, strict=True))
        for struct, members in self._structs.items():
            named[struct] = {member: named.pop(f"{struct}.{member}") for member in members}
        return named


def _members(struct: str, members: list[str], given: object) -> Mapping[str, Any]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        unknown = [name for name in given if name not in members]
        if unknown:
            raise TypeError(f"{struct} has no fields {unknown}. It has {members}")
        return given
    if not isinstance(given, tuple | list) or len(given) != len(members):
        raise TypeError(f"{struct} must be a dict or a tuple of {members}, but is {given!r:.80}")
    return dict(zip(members, given, strict=True))
