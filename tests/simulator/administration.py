"""The checker's rule for changes that admins make on the site."""

from tests.simulator import authority, standing


def changes_without_quorum(setting):
    for change in setting.of("changes"):
        before = change.at._replace(step=change.at.step - 1)
        quorum = authority.activation(setting, before)["policy"].admin_quorum
        wishes = [
            each["wish"] for each in setting.of("wants") if each["author"] == change["author"]
        ]
        admins = in_agreement(change, setting)
        if change["what"] not in wishes:
            yield f"Its author did not ask for the change of step {change.at.step}."
        elif quorum and (len(admins) < quorum or change["author"] not in admins):
            yield f"The change of step {change.at.step} needed {quorum}, and had {sorted(admins)}."


def in_agreement(change, setting):
    """Those who had agreed in person, had not taken that back, and had been admins ever since."""
    before = change.at._replace(step=change.at.step - 1)
    last_words = {
        deed["person"]: deed
        for deed in setting.of("agrees", "disagrees")
        if deed["plan"] == change["plan"] and deed.at.step <= change.at.step
    }
    return {
        person
        for person, deed in last_words.items()
        if deed.kind == "agrees" and standing.held(setting, person, deed.at, before, role="admin")
    }
