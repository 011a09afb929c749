"""Registers what actions.toml defines. Loading starts nothing, and needs no secret."""

import copy
import logging
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from approvals import actions, conf, registration
from approvals.plans import VERSION_MARKS
from effects import redaction, registry
from effects.errors import InvalidInput, NotSent, UsageError
from effects.management import base
from effects.text import visible

if TYPE_CHECKING:
    from approvals.connectors.building import Tokens
    from approvals.connectors.defined import DefinedAction
    from approvals.connectors.upstreams import Upstream

FILE = "actions.toml"

logger = logging.getLogger(__name__)


class DefinitionError(UsageError):
    """A mistake in actions.toml."""


@dataclass
class Catalogue:
    defined: list["DefinedAction"] = field(default_factory=list)
    upstreams: list["Upstream"] = field(default_factory=list)
    #: Why this process cannot send: a variable is not set, or an extra is not installed.
    errors: list[str] = field(default_factory=list)
    #: Why an action is not offered. For an MCP tool, the cause may lie with its server.
    warnings: list[str] = field(default_factory=list)


loaded = Catalogue()


def load() -> None:
    """Register the file's actions, in place of those that an earlier call registered."""
    unload()
    if not (folder := conf.settings.HOME):
        return
    try:
        _read(Path(folder) / FILE)
    except DefinitionError as error:
        unload()
        # Any other process stops here: with actions missing, it would skip their probes.
        if not base.can_do_without_actions(sys.argv):
            raise
        logger.warning("%s This command does not need the file, and goes on.", error)


def unload() -> None:
    global loaded
    for action in loaded.defined:
        actions.registered.pop(action.name, None)
        for version in (action.version + mark for mark in ("", *VERSION_MARKS)):
            registry.registrations.pop((action.name, version), None)
    for upstream in loaded.upstreams:
        upstream.close()
    loaded = Catalogue()


def refresh() -> list[str]:
    """Ask each upstream for its tools and load again. Returns what went wrong on the way.

    An upstream that cannot be reached keeps its last snapshot.
    """
    problems = []
    for upstream in loaded.upstreams:
        try:
            if not upstream.variables.faults:
                upstream.refresh()
        except NotSent as error:
            problems.append(_sentence(f"{upstream.where}: {error}"))
        except OSError as error:
            problems.append(_sentence(f"Cannot write {upstream.snapshot}: {error.strerror}"))
    load()
    return problems


def prepare() -> list[str]:
    """Get ready to serve. Returns the problems that need not stop the start.

    One upstream that is down must not keep every other action from running.
    """
    if loaded.errors:
        raise DefinitionError(f"{FILE}: {loaded.errors[0]}")
    return refresh() + loaded.warnings


def cautions() -> list[str]:
    """Name the actions, of any source, that rely on a key and do not say how long it is kept."""
    return [
        f"The action {name} relies on an idempotency key but declares no lifetime for it, so "
        f"{action.key_lifetime_seconds:,} seconds are assumed. If the provider forgets keys "
        "sooner, a resend can repeat an effect. Set idempotency.lifetime_seconds, or "
        "key_lifetime_seconds in Python."
        for name, action in actions.current().items()
        if action.provider_idempotency_guaranteed and not _declares_a_lifetime(action)
    ]


def _declares_a_lifetime(action: actions.Action) -> bool:
    owners = [each for each in (action, *type(action).__mro__) if each is not actions.Action]
    return any("key_lifetime_seconds" in vars(each) for each in owners)


def require_probes() -> None:
    for action in loaded.defined:
        if hasattr(action, "probe") and (faults := action.connector.variables.faults):
            advice = "Without it there is no probe. Set it as for `serve`, or use the desk."
            raise DefinitionError(f"{FILE}: {_sentence(faults[0])} {advice}")


def _read(path: Path) -> None:
    try:
        _register(path.read_bytes(), path.parent)
    except (FileNotFoundError, NotADirectoryError):
        if Path(FILE).is_file():
            loaded.warnings.append(_sentence(f"./{FILE} is not read. Move it to {path}"))
    except OSError as error:
        raise DefinitionError(f"Cannot read {path}: {error.strerror}.") from None
    except InvalidInput as error:
        raise DefinitionError(_sentence(f"{path}: {error}")) from None


def _register(source: bytes, folder: Path) -> None:
    # An installation without the file never pays for these imports.
    from approvals.connectors import building, definitions, oauth, versions
    from approvals.connectors.upstreams import Upstream

    document = definitions.parse(source)
    tokens = {name: oauth.Token(name, each) for name, each in document.auth.items()}
    built: dict[str, DefinedAction] = {}
    for name, definition in document.actions.items():
        _add(built, building.http_action(name, definition, tokens), f"actions.{name}")
    for name, read in document.reads.items():
        _add(built, building.http_read(name, read, tokens), f"reads.{name}")
    faults = [fault for each in built.values() for fault in each.connector.faults]
    for name, server in document.upstreams.items():
        _check_name(name, f"upstreams.{name}")
        loaded.upstreams.append(upstream := Upstream(name, server, tokens, folder))
        faults += building.check_upstream(upstream, tokens)
        loaded.warnings += map(_sentence, _add_tools(built, upstream, tokens))
    loaded.errors += map(_sentence, dict.fromkeys(faults))

    earlier = versions.remember_earlier([*built.values()], folder)
    for name, action in built.items():
        for version in (*sorted(earlier.get(name, ())), action.version):
            loaded.defined.append(under_this_version := copy.copy(action))
            under_this_version.version = version
            registration.register(under_this_version)


def _add_tools(
    built: dict[str, "DefinedAction"], upstream: "Upstream", tokens: "Tokens"
) -> list[str]:
    """Add an upstream's tools. Skip a faulty one, and return the reasons for skipping."""
    from approvals.connectors.building import tool_action

    if upstream.listed is None:
        return [f"{upstream.where}: its tools are not known yet. `actions check` asks for them"]
    warnings = []
    for key in ("reads", "tools"):
        for name in getattr(upstream.definition, key):
            if name not in upstream.tools:
                warnings.append(f"{upstream.where}.{key}: the server lists no tool named {name}")
    for name in upstream.tools:
        try:
            _add(built, tool_action(upstream, name, tokens), f"{upstream.where}.tools.{name}")
        except InvalidInput as error:
            warnings.append(f"{error}, so the tool is left out")
        except Exception as error:
            cause = redaction.describe(error)
            warnings.append(f"{upstream.where}.tools.{name}: {cause}, so the tool is left out")
    return warnings


def _add(built: dict[str, "DefinedAction"], action: "DefinedAction", where: str) -> None:
    _check_name(action.name, where)
    if action.name in built or action.name in actions.registered:
        raise InvalidInput(f"another action is already named {action.name}", where)
    built[action.name] = action


def _check_name(name: str, where: str) -> None:
    if not actions.NAME.fullmatch(name):
        raise InvalidInput(f"needs another name. It must be {actions.NAME_RULE}", where)


def _sentence(text: str) -> str:
    return visible(text if text.endswith((".", "?")) else f"{text}.")
