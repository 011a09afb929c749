from pydantic import ValidationError


class ErpError(Exception):
    """The ERP will not do what was asked, and has changed nothing. The message says why."""

    code = "invalid"


class NotFound(ErpError):
    code = "not_found"


class Conflict(ErpError):
    """A write that was turned away without a receipt, as it does not fit what came before."""


class ModesChanged(Conflict):
    code = "modes_changed"


class KeyConflict(Conflict):
    code = "key_conflict"


class Unsupported(ErpError):
    code = "unsupported"


def causes(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, cause['loc'])) or 'body'}: {cause['msg']}" for cause in error.errors()
    )
