"""Turns JSON into the classes of types.py. Unknown fields are dropped, and unknown enum values kept."""

from __future__ import annotations

import dataclasses
import re
from datetime import datetime
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


def decode(kind: type[T], data: Any) -> T:
    return cast(T, _convert(kind, data))


@cache
def _fields(kind: type) -> dict[str, tuple[str, Any]]:
    return {name.rstrip("_"): (name, hint) for name, hint in get_type_hints(kind).items()}


def _convert(kind: Any, data: Any) -> Any:
    arguments = get_args(kind)
    if get_origin(kind) is list:
        return [_convert(arguments[0], item) for item in data or []]
    if type(None) in arguments and data is not None:
        return _convert(arguments[0], data)
    if kind is datetime:
        return _time(data)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        known = _fields(kind).items()
        return kind(**{name: _convert(hint, data[key]) for key, (name, hint) in known if key in data})
    return data


def _time(text: str) -> datetime:
    # Python 3.10 takes neither Z nor nanoseconds.
    text = re.sub(r"\.\d+", lambda fraction: fraction[0].ljust(7, "0")[:7], text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
