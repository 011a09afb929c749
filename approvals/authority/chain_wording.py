"""Say in sentences what a waiting plan needs, as its agent and its page are told. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from django.utils.text import get_text_list

from approvals.authority import shortfall
from approvals.authority.chain import Chain, Need, Progress, Seat
from approvals.policy.stages import Decider
from effects.text import counted, visible

MAX_NAMES = 10


def waiting(chain: Chain, rule: str, expires_at: datetime) -> str:
    return " ".join(_sentences(chain, rule, expires_at))


def approved_by(chain: Chain) -> str:
    return str(get_text_list([each.person.get_username() for each in chain.approvals], "and"))


def names(seats: Iterable[Seat], conjunction: str = "or") -> str:
    return _listed(sorted({seat.label for seat in seats}), conjunction)


def needs(stage: Progress) -> str:
    """Say what a stage lacks, as in "1 more approval from the group finance"."""
    return _listed([need(stage, each) for each in stage.needs], "and")


def need(stage: Progress, lacking: Need) -> str:
    if stage.stage.role is Decider.SUBJECT:
        return "the confirmation of the person that the agent acts for"
    noun = "more approval" if lacking.missing < stage.stage.quorum else "approval"
    source = " from an admin" if stage.stage.role is Decider.ADMIN else ""
    # An agent's value can be part of a group's name.
    source = f" from the group {visible(lacking.group)}" if lacking.group else source
    return counted(lacking.missing, noun) + source


def after_approval(chain: Chain, seat: Seat) -> str:
    """Say what the plan waits for after an approval from this seat. Return "" if it is the last."""
    stage, *later = chain.remaining
    if left := stage.needs_after(seat, chain.now):
        more = f", and after that {counted(len(later), 'more stage')}" if later else ""
        return f"It then still needs {needs(replace(stage, needs=left))}{more}."
    if not later:
        return ""
    if name := later[0].stage.name:
        return f'It then passes to the stage "{name}".'
    return f"It then still needs {needs(later[0])}."


def needed_later(chain: Chain, seat: Seat, expires_at: datetime) -> str:
    """Warn a person whose approval now would leave too few for a later stage, or return ""."""
    found = shortfall.find(chain, expires_at, without={seat.holder, seat.owner}, first=1)
    if found is None or shortfall.find(chain, expires_at, first=1):
        return ""
    return (
        "A person counts in one stage only. If you approve now, too few people are left who may "
        f"give {need(*found)}{_within(found[0])}, and nobody can finish the plan."
    )


def dead_end(chain: Chain, expires_at: datetime) -> str:
    """Say why nobody who is left can finish the chain, or return "" if somebody can."""
    if (found := shortfall.find(chain, expires_at)) is None:
        return ""
    return (
        f"As things stand, nobody can finish it: too few people are left who may give "
        f"{need(*found)}{_within(found[0])}."
    )


def _sentences(chain: Chain, rule: str, expires_at: datetime) -> Iterator[str]:
    stage, *later = chain.remaining
    yield f'It needs {needs(stage)}{_within(stage)} under the rule "{rule}".'
    if chain.approvals:
        yield f"Approved so far by {approved_by(chain)}."
    if chain.asked:
        yield f"It is the turn of {names(chain.asked)}."
    if stage.escalates_at and stage.escalates_at < expires_at:
        group, at = stage.stage.fallback_group, stage.escalates_at.astimezone(UTC)
        since = "Since" if stage.has_escalated(chain.now) else "From"
        yield f"{since} {at:%Y-%m-%d %H:%M} UTC the group {group} may also decide."
    for each in later:
        who = names(seat for lacking in each.needs for seat in lacking.seats)
        yield f"Then it needs {needs(each)}{_within(each)}{f': {who}' if who else ''}."
    if problem := dead_end(chain, expires_at):
        yield problem


def _within(stage: Progress) -> str:
    named = stage.stage.name and stage.stage.role is Decider.APPROVER
    return f' in the stage "{stage.stage.name}"' if named else ""


def _listed(items: list[str], conjunction: str) -> str:
    if len(items) > MAX_NAMES:
        items = [*items[: MAX_NAMES - 1], f"{len(items) - MAX_NAMES + 1} more"]
    return str(get_text_list([*items], conjunction))
