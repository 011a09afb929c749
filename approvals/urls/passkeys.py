"""A person's passkeys."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
