"""Every route of the approvals app, one module for each area."""

from django.urls import URLPattern, URLResolver

from approvals.authority import standing
from approvals.urls import accounts, api, audit, directory, overview, passkeys, plans, policy
from effects import seam
from effects.web import navigation
from effects.web.roles import Role

app_name = "approvals"

urlpatterns: list[URLPattern | URLResolver] = [
    *accounts.urlpatterns,
    *api.urlpatterns,
    *plans.urlpatterns,
    *overview.urlpatterns,
    *policy.urlpatterns,
    *directory.urlpatterns,
    *passkeys.urlpatterns,
    *audit.urlpatterns,
]

navigation.register(
    "Inbox",
    "approvals:inbox",
    [Role.APPROVER],
    10,
    also=lambda person: bool(standing.seats(person, seam.now())),
)
navigation.register("Audit", "approvals:audit", [Role.AUDITOR], 25)
navigation.register("Overview", "approvals:overview", Role, 30)
navigation.register("Policy", "approvals:policy", [Role.ADMIN], 40)
navigation.register("Agents", "approvals:agents", [Role.ADMIN], 50)
navigation.register("People", "approvals:people", [Role.ADMIN], 60)
navigation.register("Passkeys", "approvals:passkeys", order=10, area="account")
navigation.register("Change password", "approvals:password_change", order=20, area="account")
navigation.register("Sign out", "approvals:logout", area="sign_out")
