"""Who takes part in every history, and how they reach the product."""

from approvals.administration import agents, people
from approvals.models import Agent
from effects.errors import CounterfoilError
from effects.web.roles import Role
from tests.simulator.world import DatabaseDown

SUPPLIERS = ("metals", "paper")
AMOUNTS_MINOR = (100, 200, 300, 300, 400, 500, 600)
# These three are enough for a policy without stages.
APPROVERS = {
    "controller": ["finance", "owner-metals"],
    "treasurer": ["finance", "owner-paper"],
    "manager": ["owner-metals", "owner-paper"],
}
GROUPS = APPROVERS | {"cfo": ["finance", "officers"], "director": ["board"]}
ADMINS = ("admin-a", "admin-b", "admin-c")
ROLES = {
    **{name: [] for name in ("buyer", "deputy")},
    **{name: [Role.APPROVER] for name in GROUPS},
    **{name: [Role.ADMIN] for name in ADMINS},
    ADMINS[-1]: [Role.ADMIN, Role.APPROVER],  # So that they can have a stand-in.
}
# One agent acts for an approver, who must never approve its plans.
SUBJECTS = {"bot": "buyer", "aide": "manager"}
HOST = "host"  # A command on the host, which needs nobody's agreement.


def add():
    cast = {
        name: people.add(name, roles=roles, groups=GROUPS.get(name, ()), actor=HOST)
        for name, roles in ROLES.items()
    }
    for name, subject in SUBJECTS.items():
        agents.add(name, cast[subject], actor=HOST)
        cast[name] = Agent.objects.get(name=name)
    return cast


def request(world, role, deed, *arguments, after=0):
    """One web request, in a process that may die or freeze like any other."""

    def serve():
        try:
            deed(*arguments)
        except (CounterfoilError, DatabaseDown) as error:
            world.note("is refused", code=getattr(error, "code", "database_down"))

    return world.spawn(serve, world.start(role), after=after)
