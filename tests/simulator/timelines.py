"""A history with a restore is judged twice: up to the restore, and without what it lost."""

from dataclasses import replace

# What the providers saw between the backup and the restore stays true, and so do its excuses.
KEPT = ("sends", "applies", "refuses", "has forgotten the key", "denies its effect", "states")


def until_the_restore(history):
    """Nothing, if there was none."""
    return history[: _place(history, "restores") or 0]


def as_restored(history):
    """Leave out what the restore lost. Plans that were open then need fresh approvals."""
    if (restore := _place(history, "restores")) is None:
        return history
    backup = _place(history, "backs up")
    admitted = {entry.operation for entry in history[:backup] if entry.actor == "operation"}
    recalled = []
    for entry in history[:backup]:
        if entry.operation in admitted or entry.kind not in ("proposes", "approves"):
            recalled.append(entry)
        elif entry.kind == "proposes":
            recalled.append(_marked(entry, restored=True))
    recalled += history[restore:]
    known = {entry.operation for entry in recalled if entry.kind == "proposes"}
    lost = [_marked(entry, lost=True) for entry in history[backup:restore] if entry.kind in KEPT]
    entries = [entry for entry in recalled + lost if entry.operation in {None, *known}]
    return sorted(entries, key=lambda entry: entry.at.step)


def _place(history, kind):
    return next((place for place, entry in enumerate(history) if entry.kind == kind), None)


def _marked(entry, **marks):
    return replace(entry, details=entry.details | marks)
