"""A history, sorted by the operation that each entry is about."""

from collections import defaultdict

APPLIED = {"applied", "confirmed"}
NOT_APPLIED = {
    "not_applied",
    "rejected",
    "denied",
    "declined",
    "expired",
    "withdrawn",
    "superseded",
}
FINAL = APPLIED | NOT_APPLIED
UNSETTLED = {"in_progress", "unknown", "quarantined"}
ADMITTED = UNSETTLED | {"applied", "not_applied"}


class Story:
    """The entries about one operation. Those about none make a story too."""

    def __init__(self, entries):
        self.entries = entries
        self.effects = self.of("applies")
        self.sends = {entry["request"]: entry for entry in self.of("sends")}
        # Without those that a restore lost, which are judged by what came before it.
        self.recalled_sends = [each for each in self.sends.values() if "lost" not in each.details]
        self.proposal = next(iter(self.of("proposes")), None)
        self.plan = [entry for entry in self.of("shows") if entry.actor == "plan"]
        self.admitted = next((each.at for each in self.plan if each["status"] in ADMITTED), None)

    def of(self, *kinds):
        return [entry for entry in self.entries if entry.kind in kinds]

    def send_of(self, effect):
        return self.sends[effect["request"]]

    def status(self, step):
        """What the plan showed at the end of that step of the history."""
        return next((e["status"] for e in reversed(self.plan) if e.at.step <= step), None)


def told_by(history):
    """The story about no operation, and the others by operation."""
    entries = defaultdict(list)
    for entry in history:
        entries[entry.operation].append(entry)
    setting = Story(entries.pop(None, []))
    return setting, {operation: Story(found) for operation, found in entries.items()}
