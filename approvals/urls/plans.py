"""The inbox and the plan page."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
