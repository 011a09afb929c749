"""The operator's pages. A host project includes them under any prefix."""

from django.urls import URLPattern

app_name = "effects"

urlpatterns: list[URLPattern] = []
