"""Agents and people."""

from django.urls import path

from approvals.views import agents, people

urlpatterns = [
    path("agents/", agents.listing, name="agents"),
    # No agent's name starts with an underscore, but one may be called "add".
    path("agents/_add/", agents.add, name="agent_add"),
    path("agents/<name>/", agents.agent, name="agent"),
    path("agents/<name>/delegate/", agents.delegate, name="agent_delegate"),
    *(
        path(f"agents/<name>/{change}/", agents.change, {"change": change}, name=f"agent_{change}")
        for change in ("rotate", "suspend", "revoke")
    ),
    path("people/", people.listing, name="people"),
    path("people/add/", people.add, name="person_add"),
    path("people/stand-ins/add/", people.add_stand_in, name="stand_in_add"),
    path("people/stand-ins/<int:key>/cancel/", people.cancel_stand_in, name="stand_in_cancel"),
    path("people/<key>/", people.person, name="person"),
    *(
        path(f"people/<key>/{change}/", people.change, {"change": change}, name=f"person_{change}")
        for change in ("password", "passkeys", "deactivate", "reactivate")
    ),
]
