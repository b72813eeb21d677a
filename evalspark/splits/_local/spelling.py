"""Values as Spark's `to_json` writes them. That decides the order of leave-one-out's folds, and their details."""

import base64
import json
import math
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa


def as_json(scalar: pa.Scalar) -> Any:
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.DictionaryScalar | pa.ExtensionScalar):
        return as_json(scalar.value)
    if pa.types.is_struct(kind):
        return {name: as_json(value) for name, value in scalar.items() if value.is_valid}
    if pa.types.is_map(kind):
        return {str(as_json(entry[0])): as_json(entry[1]) for entry in scalar.values}
    if pa.types.is_nested(kind):
        return [as_json(item) for item in scalar.values]
    if pa.types.is_timestamp(kind):
        moment = np.datetime64(scalar.value, kind.unit)
        return str(np.datetime_as_string(moment, "ms", "UTC" if kind.tz else "naive"))
    value = scalar.as_py()
    if pa.types.is_floating(kind):
        # The shortest digits of a float32, and an infinity as text.
        number = float(str(np.float32(value)) if pa.types.is_float32(kind) else value)
        return number if math.isfinite(number) else json.dumps(number)
    if pa.types.is_decimal(kind):
        return float(value) if kind.scale > 0 else int(value)
    if isinstance(value, timedelta):
        length = abs(value)
        clock = f"{length.seconds // 3600:02}:{length.seconds // 60 % 60:02}:{length.seconds % 60:02}"
        fraction = f".{length.microseconds:06}".rstrip("0").rstrip(".")
        return f"INTERVAL '{'-' if value < length else ''}{length.days} {clock}{fraction}' DAY TO SECOND"
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if isinstance(value, int | str) else str(value)
