from django.contrib.admin import apps


class AdminConfig(apps.AdminConfig):
    default_site = "approvals.site.admin.AdminSite"

    def ready(self) -> None:
        from django.contrib import admin
        from django.contrib.auth.models import Group, User

        super().ready()
        # These pages would change who may approve without leaving an event.
        admin.site.unregister([Group, User])
