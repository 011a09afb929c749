from django.urls import include, path

urlpatterns = [
    path("counterfoil/desk/", include("effects.urls")),
    path("counterfoil/", include("approvals.urls")),
]
