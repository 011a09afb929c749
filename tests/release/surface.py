"""The public surface as text, one promise to a line. `python -m tests.release.surface` pins it."""

import argparse
import dataclasses
import enum
import importlib
import inspect
import os
import pkgutil
from pathlib import Path

import django
import pydantic
from django.core import management
from django.test import Client
from django.urls import reverse

PINNED = Path(__file__).with_name("surface.txt")
PACKAGES = [
    "effects",
    "effects.testing",
    "approvals",
    "approvals.agents",
    "approvals.agents.langgraph",
]
ALSO = [
    "effects.databases.configuration",
    "effects.redaction.hide",
    "effects.triggers.lifted",
    "effects.web.middleware.SignInRedirectMiddleware",
    "effects.worker.Worker",
    "approvals.site.webserver",
]
OURS = ("effects", "approvals", "erp_mock")

# Members of public classes that only Counterfoil itself calls.
INTERNAL = {
    "approvals.Action": "amount_of contract label payee_of recovery settles_itself",
    "approvals.PlanDocument": "from_value",
    "effects.ToolDefinition": "validate",
    "effects.testing.FakeClock": "commit is_dead process renews_leases",
}
# Addresses that are in links which have been sent, or in someone's configuration.
PAGES = {
    "approvals:inbox": [],
    "approvals:login": [],
    "approvals:plan": ["AGENT", "ID"],
    "approvals:mcp": [],
    "effects:desk": [],
    "effects:operation": ["ID"],
    "admin:index": [],
    "health": [],
    "worker_health": [],
}


def python():
    for package in PACKAGES:
        for name, value in exports(package).items():
            yield from _describe(f"{package}.{name}", value)
    for name, value in exports("effects").items():
        if value.__module__ == "effects.errors":
            yield f"effects.errors.{name}"
    for name in ALSO:
        yield from _describe(name, pkgutil.resolve_name(name))


def exports(package):
    module = importlib.import_module(package)
    return {name: getattr(module, name) for name in module.__all__}


def _describe(name, value):
    if inspect.isfunction(value):
        yield f"{name}({_parameters(value)})"
    elif not inspect.isclass(value) or issubclass(value, enum.Enum | pydantic.BaseModel):
        yield name
    elif inspect.isfunction(value.__init__):
        yield f"{name}({_parameters(value.__init__)})"
    else:
        yield name
    if not inspect.isclass(value):
        return
    if issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in value)
        return
    if issubclass(value, pydantic.BaseModel):
        yield from (f"{name}.{field}" for field in value.model_fields)
    ours = [base for base in value.__mro__ if base.__module__.startswith(OURS)]
    members = {key: item for base in reversed(ours) for key, item in vars(base).items()}
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    for key in sorted({*members, *(field.name for field in fields)}):
        if not key.startswith(("_", "model_config")) and key not in INTERNAL.get(name, "").split():
            member = members.get(key)
            yield f"{name}.{key}" + (
                f"({_parameters(member)})" if inspect.isfunction(member) else ""
            )


def _parameters(function):
    """Names, order and kinds. A default shows as `=`, whatever its value."""
    parameters = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else ...
        )
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))[1:-1].replace("Ellipsis", "")


def commands():
    django_options = management.BaseCommand().create_parser("", "")._option_string_actions
    for name, app in sorted(management.get_commands().items()):
        command = management.load_command_class(app, name) if app.startswith(OURS) else None
        if command and name != "flush":
            yield from _usage(name, command.create_parser("", name), django_options)


def _usage(name, parser, django_options):
    words = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, subparser in action.choices.items():
                yield from _usage(f"{name} {word}", subparser, ["-h"])
            return
        if not set(action.option_strings) & set(django_options):
            word = action.option_strings[-1] if action.option_strings else action.dest.upper()
            # Older versions of argparse call "any number of" required.
            words.append(word if action.required and action.nargs != "*" else f"[{word}]")
    yield " ".join(["command", name, *words])


def http():
    yield from (f"page {reverse(name, args=args)}" for name, args in PAGES.items())
    document = Client(headers={"Host": "localhost"}).get("/api/v1/openapi.json").json()
    for path, methods in sorted(document["paths"].items()):
        for method, operation in sorted(methods.items()):
            yield f"{method.upper()} {path} -> {' '.join(sorted(operation['responses']))}"
    for name, schema in sorted(document["components"]["schemas"].items()):
        if "properties" in schema:
            yield f"schema {name}: {' '.join(sorted(schema['properties']))}"


def lines():
    return [*python(), *commands(), *http()]


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    PINNED.write_text("\n".join(lines()) + "\n")
