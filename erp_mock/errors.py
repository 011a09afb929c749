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
