"""What a card says of a cell's records."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from safetyrepro.card.privacy import public_values


def records_sha256(table: Any) -> str:
    """Of an Arrow table's values, so the same for equal records whenever they were written."""
    found = hashlib.sha256()
    for name in sorted(table.column_names):
        found.update(name.encode())
        if name != "token_ids":
            found.update(json.dumps(table[name].to_pylist()).encode())
            continue
        # They are most of a cell, and as Python's numbers they would take most of the time.
        column = table[name].combine_chunks()
        while pa.types.is_list(column.type):
            found.update(_little_endian(pc.list_value_length(column)))
            column = column.flatten()
        found.update(_little_endian(column))
    return found.hexdigest()


def independent_items(clusters: Sequence[str]) -> float:
    sizes = Counter(clusters).values()
    return round(sum(sizes) ** 2 / sum(size**2 for size in sizes), 6)


def values_sha256(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=list).encode()).hexdigest()


def defined(metrics: Mapping[str, float | None]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {k: v if v is not None and math.isfinite(v) else None for k, v in metrics.items()}


def settings_in_force(each_record: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """A setting on which the records differ has a list of its values."""
    seen: dict[str, list[object]] = defaultdict(list)
    for settings in each_record:
        for name, value in settings.items():
            simple = isinstance(value, int | str) or (
                isinstance(value, float) and math.isfinite(value)
            )
            plain = value if simple else json.dumps(value)
            if value is not None and plain not in seen[name]:
                seen[name].append(plain)
    return public_values({name: v[0] if len(v) == 1 else v for name, v in sorted(seen.items())})


def _little_endian(numbers: Any) -> bytes:
    return bytes(numbers.fill_null(-1).to_numpy().astype("<i4").tobytes())
