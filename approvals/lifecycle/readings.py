"""Read a destination: the facts for a plan, or the answer to a read-only action."""

import logging
from collections.abc import Mapping
from typing import Any

from approvals import actions, recheck
from approvals.actions import Action, Reading
from approvals.authority import delegations
from approvals.errors import DestinationUnavailable
from approvals.models import Agent
from approvals.outbound import reads
from effects import canonical, interface, redaction, seam
from effects.errors import (
    CounterfoilError,
    InvalidInput,
    UsageError,
)

logger = logging.getLogger(__name__)


def read(action: Action, arguments: Mapping[str, Any]) -> Reading:
    """Read the facts and expected revisions from the destination, in this thread."""
    try:
        reading: Reading = interface.call(action.read, arguments)
    except InvalidInput:
        raise
    except Exception as error:
        raise _unavailable(action, error) from error
    try:
        canonical.encode({"expected": dict(reading.expected), "facts": dict(reading.facts)})
        if reading.version and not actions.find(action.name, reading.version):
            raise LookupError(f"Version {reading.version} is not registered.")
    except Exception as error:  # The action's fault, or the destination's; never the agent's.
        raise _unavailable(action, error) from error
    return reading


def first(action: Action, arguments: Mapping[str, Any]) -> Reading:
    """Make the reading that a new plan freezes, within the action's timeout."""
    if not actions.reads_destination(action):
        reading = read(action, arguments)
    else:
        try:
            reading = reads.run(action, lambda: read(action, arguments))
        except (reads.TooManyReads, TimeoutError) as error:
            raise _unavailable(action, error) from error
    sender = actions.registered[action.name][reading.version] if reading.version else action
    try:
        recheck.require_known(actions.rechecked_facts(sender), reading.facts)
    except UsageError as error:
        logger.error("%s cannot be proposed. %s", action.name, error)
        advice = f"Nothing was recorded. An admin must correct {action.name}."
        raise DestinationUnavailable(f"{error} {advice}") from error
    return reading


def query(agent: Agent, action: str, arguments: Mapping[str, Any]) -> Any:
    """Run a read-only action. It needs a delegation but no plan, and leaves no record."""
    definition = actions.named(action)
    if not definition.read_only:
        raise InvalidInput(f"{action} writes, so it must be proposed", "action")
    delegation = delegations.latest(agent.name)
    if refusal := delegations.refusal_of_action(delegation, action, seam.now()):
        raise refusal
    checked = definition.validate(arguments)
    try:
        result = reads.run(definition, lambda: interface.call(definition.query, checked))
        return redaction.masked(result)
    except CounterfoilError:
        raise
    except Exception as error:
        raise _unavailable(definition, error) from error


def _unavailable(action: Action, error: Exception) -> DestinationUnavailable:
    logger.warning("The destination of %s was not read: %s", action.name, redaction.describe(error))
    return DestinationUnavailable(
        f"The destination of {action.name} could not be read. Nothing was recorded, so repeat "
        "the same call in a moment."
    )
