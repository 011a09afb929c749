"""Resolves the name that a person types to an operation ID."""

from effects import canonical, events
from effects.errors import InvalidInput, NotFound
from effects.models import Event


def full_id(name: str) -> str:
    """Return `name` if it is an ID, or else the one `AGENT/name`. It may be an unadmitted plan."""
    name = canonical.storable(name)
    streams = Event.objects.filter(sequence=1).values_list("stream", flat=True)
    if streams.filter(stream=events.stream_of(name)).exists():
        return name
    near = streams.filter(stream__startswith=events.OPERATION_PREFIX, stream__endswith=f"/{name}")
    ids = (stream.removeprefix(events.OPERATION_PREFIX) for stream in near)
    # Compared again here, because SQLite's LIKE ignores case.
    found = sorted(each for each in ids if each.partition("/")[2] == name)
    if not found:
        raise NotFound(f"There is no operation {name}.")
    if len(found) > 1:
        raise InvalidInput(f"{name} could mean {' or '.join(found)}. Give the whole ID.")
    return found[0]
