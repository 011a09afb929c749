"""The auditor's pages."""

from django.urls import path

from approvals.views import audit

urlpatterns = [
    path("audit/", audit.audit, name="audit"),
    path("audit/plans.csv", audit.spreadsheet, name="audit_csv"),
    path("audit/evidence/", audit.evidence, name="audit_evidence"),
    path("audit/evidence/checkpoint-<int:number>.json", audit.checkpoint, name="audit_checkpoint"),
    path("audit/plans/<agent>/<operation_id>/", audit.story, name="audit_story"),
    path("audit/plans/<agent>/<operation_id>/bundle", audit.story_bundle, name="audit_bundle"),
]
