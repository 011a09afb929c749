"""Read JSON or YAML from a file or a URL, up to a bounded size."""

import json
import re
import time
from pathlib import Path
from typing import Any

import httpx
import yaml

from approvals import tomlfiles
from effects import redaction
from effects.errors import InvalidInput

# Several times the size of GitHub's document, which is one of the largest.
MAX_BYTES = 32 * 1024 * 1024
# Enough for a document of that size on a slow line.
TIMEOUT_SECONDS = 120
# A few lines of YAML aliases can stand for gigabytes, and deep nesting crashes libyaml.
MAX_YAML_CHARACTERS = 2 * MAX_BYTES
MAX_YAML_DEPTH = 200

_Parser: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load(source: str) -> Any:
    body = _download(source) if _is_url(source) else _read(source)
    text = tomlfiles.normalise(body, "It", MAX_BYTES)
    start = re.search(r"\S|$", text)
    if start and start[0] == "<":
        raise InvalidInput("It is HTML or XML. Give the JSON or YAML document itself.")
    return _json(text) if start and start[0] == "{" else _yaml(text)


def public_address(source: str) -> str:
    """Return a URL without its credentials and query, or nothing for a file."""
    if not _is_url(source):
        return ""
    return str(httpx.URL(source).copy_with(userinfo=b"", query=None, fragment=None))


def provider(source: str) -> str:
    """Name the provider after the file or the host, which the owner chose, for use in variables."""
    name = httpx.URL(source).host if _is_url(source) else Path(source).name.partition(".")[0]
    name = "_".join(re.findall("[A-Z0-9]+", name.upper()))
    return name if name[:1].isalpha() else "PROVIDER"


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _read(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(tomlfiles.longest_file(MAX_BYTES) + 1)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None


def _download(url: str) -> bytes:
    """Fetch a document, which may be far longer than `outbound.http` lets a reply be."""
    body, deadline = bytearray(), time.monotonic() + TIMEOUT_SECONDS
    accept = {"accept": "application/json, application/yaml, */*"}
    try:
        with httpx.stream("GET", url, headers=accept, timeout=TIMEOUT_SECONDS) as reply:
            if reply.status_code != 200:
                raise InvalidInput(
                    f"The server answered {reply.status_code}. If the document is behind a "
                    "redirect or a sign-in, save it as a file first."
                )
            for chunk in reply.iter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise InvalidInput(f"It is longer than {MAX_BYTES:,} bytes.")
                if time.monotonic() > deadline:
                    raise InvalidInput(f"It did not arrive within {TIMEOUT_SECONDS} seconds.")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise InvalidInput(f"It could not be fetched: {redaction.describe(error)}") from None
    return bytes(body)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InvalidInput(f"It is not valid JSON: {error}.") from None


def _yaml(text: str) -> Any:
    try:
        _check_yaml_size(text)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InvalidInput(f"It is not valid YAML: {cause}.") from None


def _check_yaml_size(text: str) -> None:
    """Measure the document as if its aliases were written out, without building it."""
    size = 0
    sizes: dict[str | None, int] = {}
    unfinished: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Parser):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unfinished.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise InvalidInput(f"The alias *{event.anchor} names nothing that ends before it.")
            size += sizes[event.anchor]
        if size > MAX_YAML_CHARACTERS:
            raise InvalidInput("Its YAML aliases make it too large.")
        if len(unfinished) > MAX_YAML_DEPTH:
            raise InvalidInput("It is nested too deeply.")


class _Loader(_Parser):  # type: ignore[misc]
    """Reads YAML 1.2, as OpenAPI asks: `NO`, `on`, `12:30`, `2024-01-31` and all keys are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if not tag or tag.endswith((":null", ":int", ":float", ":str", ":seq", ":map"))
    } | {"tag:yaml.org,2002:bool": lambda loader, node: str(node.value).lower() == "true"}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(f"line {node.start_mark.line + 1} is tagged as a map, and is none")
        self.flatten_mapping(node)
        return {self.construct_scalar(key): self.construct_object(each) for key, each in node.value}


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
