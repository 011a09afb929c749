"""The inbox and the plan page."""

from django.urls import path

from approvals.views import amend, batch, inbox, plan

urlpatterns = [
    path("", inbox.inbox, name="inbox"),
    path("plans/approve/", batch.approve_several, name="approve_several"),
    path("plans/<agent>/<operation_id>/", plan.plan, name="plan"),
    path("plans/<agent>/<operation_id>/live/", plan.live, name="plan_live"),
    path("plans/<agent>/<operation_id>/facts/", plan.facts, name="plan_facts"),
    path("plans/<agent>/<operation_id>/plan.json", plan.download, name="plan_bytes"),
    path("plans/<agent>/<operation_id>/amend/", amend.amend, name="amend"),
]
