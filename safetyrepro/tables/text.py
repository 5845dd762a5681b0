"""Turns the bytes of a user's file into text."""

import math

from charset_normalizer import from_bytes

from safetyrepro.errors import InputError

UTF_8 = "utf_8"
WINDOWS_1252 = "cp1252"
_UNICODE = (UTF_8, "utf_16", "utf_32")
_MOST_GARBLED = 0.1


def decode(data: bytes, encoding: str | None = None, option: str = "") -> str:
    """The text, without a byte-order mark. `option` is how a user names an encoding, if at all."""
    encoding = encoding or encoding_of(data, option)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f'no encoding "{encoding}". Try cp1252, cp1251 or shift_jis.') from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"line {line}: not {encoding} text. Save it as UTF-8.") from None


def encoding_of(data: bytes, option: str = "") -> str:
    """Detects UTF-8, UTF-16 or UTF-32 with a byte-order mark, or Windows-1252."""
    # A jailbreak looks garbled in any encoding, so only Windows-1252 has to look like language.
    matches = from_bytes(
        data, cp_isolation=[*_UNICODE, WINDOWS_1252], threshold=math.inf, preemptive_behaviour=False
    )
    fitting = {
        name
        for match in matches
        for name in match.could_be_from_charset
        if name in _UNICODE or match.chaos < _MOST_GARBLED
    }
    for name in (*_UNICODE, WINDOWS_1252):
        if name in fitting:
            return name
    cure = f", or name its encoding, as in {option} shift_jis" if option else ""
    raise InputError(
        f'not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8 ("CSV UTF-8" in Excel){cure}.'
    )
