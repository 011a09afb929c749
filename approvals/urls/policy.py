"""The policy pages."""

from django.urls import path

from approvals.views import policy

urlpatterns = [
    path("policy/", policy.policy, name="policy"),
    path("policy/edit/", policy.edit, name="policy_edit"),
    path("policy/revisions/", policy.history, name="policy_history"),
    path("policy/revisions/<int:number>/", policy.revision, name="policy_revision"),
    path("policy/revisions/<int:number>/edit/", policy.edit, name="policy_restore"),
]
