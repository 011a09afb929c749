from django.contrib import admin
from django.urls import include, path

from approvals.site import views

urlpatterns = [
    path("healthz", views.health, name="health"),
    path("admin/", admin.site.urls),
    path("desk/", include("effects.urls")),
    path("", include("approvals.urls")),
]
