class ErpError(Exception):
    """The ERP will not do what was asked, and has changed nothing. The message says why."""

    code = "invalid"


class NotFound(ErpError):
    code = "not_found"


class KeyConflict(ErpError):
    code = "key_conflict"


class Unsupported(ErpError):
    code = "unsupported"
