from django.apps import AppConfig


class ErpMockConfig(AppConfig):
    name = "erp_mock"
    verbose_name = "Mock ERP"
    default_auto_field = "django.db.models.BigAutoField"
