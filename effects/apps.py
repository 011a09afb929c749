from django.apps import AppConfig
from django.core.checks import Tags, register


class EffectsConfig(AppConfig):
    name = "effects"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from effects import checks

        register(checks.ledger, "effects")
        register(checks.desk, "effects", Tags.urls)
