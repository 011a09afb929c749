from django.apps import AppConfig


class DemoConfig(AppConfig):
    name = "erp_mock.demo"
    label = "demo"
    default_auto_field = "django.db.models.BigAutoField"
