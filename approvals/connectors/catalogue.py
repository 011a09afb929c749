"""Registers what actions.toml defines. Loading starts nothing, and needs no secret."""

import logging
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from approvals import actions, conf
from effects import redaction, registry
from effects.errors import InvalidInput, NotSent, UsageError
from effects.management import base
from effects.text import visible

if TYPE_CHECKING:
    from approvals.connectors.base import DefinedAction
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
        registry.registrations.pop((action.name, action.version), None)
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


def require_probes() -> None:
    for action in loaded.defined:
        if hasattr(action, "probe") and (faults := action.variables.faults):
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
    from approvals.connectors import definitions, http
    from approvals.connectors.upstreams import Upstream

    document = definitions.parse(source)
    for name, definition in document.actions.items():
        action = http.build(name, definition)
        _add(action, f"actions.{name}")
        loaded.errors += map(_sentence, dict.fromkeys(action.variables.faults))
    for name, server in document.upstreams.items():
        _check_name(name, f"upstreams.{name}")
        loaded.upstreams.append(upstream := Upstream(name, server, folder))
        loaded.errors += map(_sentence, dict.fromkeys(upstream.variables.faults))
        loaded.warnings += map(_sentence, _add_tools(upstream))


def _add_tools(upstream: "Upstream") -> list[str]:
    """Register an upstream's tools. Skip a faulty one, and return the reasons for skipping."""
    from approvals.connectors.upstreams import Tool

    if (tools := upstream.read_snapshot()) is None:
        return [f"{upstream.where}: its tools are not known yet. `actions check` asks for them"]
    warnings = []
    for key in ("reads", "tools"):
        for name in getattr(upstream.definition, key):
            if name not in tools:
                warnings.append(f"{upstream.where}.{key}: the server lists no tool named {name}")
    for name, listed in tools.items():
        try:
            _add(Tool(upstream, name, listed), f"{upstream.where}.tools.{name}")
        except InvalidInput as error:
            warnings.append(f"{error}, so the tool is left out")
        except Exception as error:
            cause = redaction.describe(error)
            warnings.append(f"{upstream.where}.tools.{name}: {cause}, so the tool is left out")
    return warnings


def _add(action: "DefinedAction", where: str) -> None:
    _check_name(action.name, where)
    if action.name in actions.registered:
        raise InvalidInput(f"another action is already named {action.name}", where)
    loaded.defined.append(actions.register(action))


def _check_name(name: str, where: str) -> None:
    if not actions.NAME.fullmatch(name):
        raise InvalidInput(f"needs another name. It must be {actions.NAME_RULE}", where)


def _sentence(text: str) -> str:
    return visible(text if text.endswith((".", "?")) else f"{text}.")
