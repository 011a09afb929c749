from django.conf import settings
from django.contrib import admin
from django.urls import include, path

from approvals.site import views

urlpatterns = [
    path("healthz", views.health, name="health"),
    path("healthz/worker", views.health, {"needs_worker": True}, name="worker_health"),
    path("metrics", views.metrics, name="metrics"),
    path("admin/", admin.site.urls),
    path("desk/", include("effects.urls")),
    path("", include("approvals.urls")),
]
if settings.COUNTERFOIL_OIDC:
    urlpatterns.insert(0, path("", include("approvals.site.company.urls")))

handler400 = "effects.web.errors.bad_request"
handler403 = "effects.web.errors.permission_denied"
handler404 = "effects.web.errors.not_found"
handler500 = "effects.web.errors.server_error"
