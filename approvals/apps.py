from django.apps import AppConfig
from django.core.checks import Tags, register
from django.utils.module_loading import autodiscover_modules


class ApprovalsConfig(AppConfig):
    name = "approvals"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from approvals import actions, checks
        from approvals.administration import agreement
        from approvals.audit import checkpoints
        from approvals.connectors import catalogue
        from approvals.files import uploads
        from approvals.lifecycle import admit, advance
        from approvals.lifecycle.guard import PermitGuard
        from approvals.models import Checkpoint, Head, Permit, Plan, PolicyRevision, Sequence
        from approvals.notifications import configuration, delivery
        from approvals.reconciliation import schedule, tables
        from approvals.search import indexing
        from effects import interface, registry, triggers
        from effects.management import base

        registry.guards[actions.PERMIT_GUARD] = PermitGuard()
        interface.queues.append(admit.ApprovedPlans())
        interface.finders.extend([admit.due_reviews, delivery.due_messages, checkpoints.due])
        interface.finders.extend([advance.due, indexing.due, uploads.due, schedule.due])
        triggers.protect(Plan, state=Plan.STATE)
        triggers.protect(Sequence, state=Sequence.STATE)
        for model in (Permit, PolicyRevision, Checkpoint, Head):
            triggers.protect(model)
        tables.protect()
        agreement.register()
        # An app offers its actions by registering them in a module of this name.
        autodiscover_modules("actions")
        catalogue.load()
        base.before_probing.append(catalogue.require_probes)
        register(checks.project)
        register(checks.pages, Tags.urls)
        register(checks.connectors)
        register(checks.hints_of_actions)
        register(configuration.check)
