from django.apps import AppConfig
from django.core.checks import Tags, register
from django.db.models.signals import post_migrate, pre_migrate


class EffectsConfig(AppConfig):
    name = "effects"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from effects import checks, triggers
        from effects.models import Event

        register(checks.ledger, "effects")
        register(checks.desk, "effects", Tags.urls)
        register(triggers.check, "effects", Tags.database)
        triggers.protect(Event)
        pre_migrate.connect(triggers.before_migrating, sender=self)
        post_migrate.connect(triggers.after_migrating, sender=self)
