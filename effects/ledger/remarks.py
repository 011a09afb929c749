"""What people write into the ledger: reasons, references and notes."""

from effects import canonical, redaction
from effects.errors import InvalidInput

MAX_CHARACTERS = redaction.MAX_ERROR_CHARACTERS


def checked(text: object, name: str) -> str:
    """The text as it will be kept. History cannot be edited, so a pasted credential is masked."""
    if not isinstance(text, str):
        raise InvalidInput("must be text", name)
    text = text.replace("\r\n", "\n").strip()
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput(f"is longer than {MAX_CHARACTERS:,} characters", name)
    canonical.encode(text, name)
    return redaction.clean(text)
