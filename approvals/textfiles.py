"""A file that a person wrote, as the same text whichever editor saved it. Pure."""

import webencodings

from effects.canonical import storable
from effects.errors import InvalidInput


def longest_file(max_bytes: int) -> int:
    """The size of the longest text in UTF-16, with CRLF and a BOM."""
    return 4 * max_bytes + 2


def read(source: str | bytes, what: str, max_bytes: int) -> str:
    """Without a BOM, with Unix line ends, and ending in one. `what` begins an error's sentence."""
    too_long = InvalidInput(f"{what} is longer than {max_bytes:,} bytes.")
    if len(source) > longest_file(max_bytes):
        raise too_long
    if isinstance(source, bytes):
        try:
            source, _ = webencodings.decode(source, "utf-8", "strict")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InvalidInput(f"Line {line} is not UTF-8. Save the file as UTF-8.") from None
    if storable(source) != source:
        raise InvalidInput(f"{what} holds a NUL or a broken character. Save it as UTF-8.")
    text = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = text.rstrip("\n") + "\n"
    if len(text.encode()) > max_bytes:
        raise too_long
    return text
