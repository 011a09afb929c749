"""The agents' HTTP API."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
