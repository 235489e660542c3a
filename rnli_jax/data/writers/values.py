"""A table's columns, and the text of a value that a format has no type for."""

import json
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

Rows = Sequence[Mapping[str, Any]]


def column_names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: Any) -> str:
    """Lists and objects become JSON. What is not whole Unicode is spelled out.

    Example:
        >>> import pyarrow as pa
        >>> as_text(pa.scalar(1, pa.timestamp("ns")))
        '1970-01-01 00:00:00.000000001'
    """
    if hasattr(value, "as_py"):  # a value of Arrow's that Python has no type for
        return str(value.cast("string"))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = "" if is_missing(value) else as_json(value) if isinstance(value, list | tuple | dict) else str(value)
    return text.encode(errors="backslashreplace").decode()


def as_json(value: object) -> str:
    """Like `json.dumps`, which cannot write a number with the digits that it was read with, such as the id 1.10.

    Example:
        >>> as_json({"id": Decimal("1.10"), "scores": [0.5, math.nan]})
        '{"id": 1.10, "scores": [0.5, null]}'
    """
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_json(str(key))}: {as_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    return json.dumps(None if is_missing(value) else value, ensure_ascii=False, default=as_text)
