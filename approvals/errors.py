"""The errors that refuse a proposal or an upload. Each has a stable code."""

from effects.errors import CounterfoilError, OperationConflictError


class TooLarge(CounterfoilError):
    code = "too_large"


class Duplicate(CounterfoilError):
    """Another plan already holds this business key."""

    code = "duplicate"


class SequenceConflict(OperationConflictError):
    """A sequence's ID was used again for another request."""

    _noun = "Sequence"


class TooManyWaiting(CounterfoilError):
    code = "too_many_waiting"


class QuotaExceeded(CounterfoilError):
    code = "quota_exceeded"


class DestinationUnavailable(CounterfoilError):
    """The facts of the plan could not be read. Nothing was recorded, so a repeat is safe."""

    code = "destination_unavailable"


class PlanAltered(CounterfoilError):
    """A stored plan no longer matches its digest, or a file that it attaches does not."""

    code = "plan_altered"


class UnknownSchema(PlanAltered):
    """A stored plan is in a format that this release does not know."""

    code = "unknown_schema"
