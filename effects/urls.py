"""The operator's pages. A host project includes them under any prefix."""

import re

from django.urls import path, register_converter

from effects.views import desk, operation


class OperationIdConverter:
    """Browsers and proxies fold `.`, `..` and empty path segments away, so those gain a `~`."""

    regex = ".+"

    def to_url(self, value: str) -> str:
        return re.sub(r"(?<![^/])(?=~*\.{0,2}(?:/|$))", "~", str(value))

    def to_python(self, value: str) -> str:
        return re.sub(r"(?<![^/])~(?=~*\.{0,2}(?:/|$))", "", value)


register_converter(OperationIdConverter, "effects_operation_id")

app_name = "effects"

urlpatterns = [
    path("", desk.desk, name="desk"),
    path("pause/", desk.pause, name="pause"),
    path("resume/", desk.resume, name="resume"),
    path("incidents/<int:incident_id>/acknowledge/", desk.acknowledge, name="acknowledge"),
    path("operations/<effects_operation_id:operation_id>", operation.operation, name="operation"),
]
