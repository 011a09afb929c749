"""The operator's pages. A host project includes them under any prefix."""

import re

from django.urls import path, register_converter

from effects.desk import batch_views, sending_views, views


class OperationIdConverter:
    """Adds `~` to `.`, `..` and empty path segments, which browsers and proxies would remove."""

    regex = ".+"

    def to_url(self, value: str) -> str:
        return re.sub(r"(?<![^/])(?=~*\.{0,2}(?:/|$))", "~", str(value))

    def to_python(self, value: str) -> str:
        return re.sub(r"(?<![^/])~(?=~*\.{0,2}(?:/|$))", "", value)


register_converter(OperationIdConverter, "effects_operation_id")

app_name = "effects"

urlpatterns = [
    path("", views.desk, name="desk"),
    path("pause/", sending_views.pause, name="pause"),
    path("resume/", sending_views.resume, name="resume"),
    path("end-rest/", sending_views.end_rest, name="end_rest"),
    path("sending/", sending_views.state, name="sending"),
    path("banners/", sending_views.banners, name="banners"),
    path("incidents/<int:incident_id>/acknowledge/", views.acknowledge, name="acknowledge"),
    path("selection/", batch_views.selection, name="selection"),
    path("batches/<slug:batch_id>/", batch_views.batch, name="batch"),
    path("operations/<effects_operation_id:operation_id>", views.operation, name="operation"),
]
