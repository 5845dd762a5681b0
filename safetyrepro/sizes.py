"""Amounts of memory, as people write them."""

from pydantic import ByteSize, TypeAdapter, ValidationError

from safetyrepro.errors import InputError

# Less than this is a number whose unit was forgotten.
_LEAST = 10**6


def parse_size(size: int | str) -> int:
    """In bytes."""
    try:
        parsed = int(TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        parsed = 0
    if parsed < _LEAST or "bit" in str(size).lower():
        raise InputError(f'"{size}" is no amount of memory. Give one such as 512MB or 4GiB.')
    return parsed
