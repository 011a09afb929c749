"""The overview page."""

from django.urls import path

from approvals.views import overview

urlpatterns = [path("overview/", overview.overview, name="overview")]
