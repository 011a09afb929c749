"""The inbox and the plan page."""

from django.urls import path

from approvals.views import inbox, plan

urlpatterns = [
    path("", inbox.inbox, name="inbox"),
    path("plans/<agent>/<operation_id>/", plan.plan, name="plan"),
]
