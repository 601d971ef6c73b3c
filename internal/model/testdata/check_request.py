"""Checks a request body on standard input against an SDK's own parameter types. Unknown fields are errors.

Usage: check_request.py SDK [FIELD...], where each FIELD is an extension that is allowed anywhere.
"""

import collections.abc
import importlib
import json
import sys
import types
import typing

import typing_extensions as te

REQUESTS = {
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
    "openai-responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
    "openai-chat": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
    "openrouter": ("openrouter.components", "ChatRequestTypedDict"),
}
EXTENSIONS = set(sys.argv[2:])


def faults(value: object, kind: typing.Any, path: str) -> list[str]:
    """Lists the ways in which a JSON value is not of a type."""
    origin, arguments = te.get_origin(kind), te.get_args(kind)
    wrong = [f"{path}: {json.dumps(value)[:60]} is not {str(kind)[:120]}"]
    if isinstance(kind, te.TypeAliasType):
        return faults(value, kind.__value__[arguments] if arguments else kind.__value__, path)
    if isinstance(origin, te.TypeAliasType):
        return faults(value, origin.__value__[arguments], path)
    if origin in (te.Annotated, te.Required, te.NotRequired):
        return faults(value, arguments[0], path)
    if kind in (object, typing.Any):
        return []
    if origin in (typing.Union, types.UnionType):
        # The member that fits furthest down explains a failure best.
        options = [faults(value, member, path) for member in arguments]
        return [] if [] in options else min(options, key=lambda found: (-len(found[0].split(":")[0]), len(found)))
    if origin in (typing.Literal, te.Literal):
        return [] if value in arguments else wrong
    if te.is_typeddict(kind):
        return field_faults(value, kind, path) if isinstance(value, dict) else wrong
    if origin in (dict, collections.abc.Mapping):
        return [f for key, item in value.items() for f in faults(item, arguments[1], f"{path}.{key}")] if isinstance(value, dict) else wrong
    if origin is not None and arguments:
        return [f for i, item in enumerate(value) for f in faults(item, arguments[0], f"{path}[{i}]")] if isinstance(value, list) else wrong
    return [] if isinstance(value, (int, float) if kind is float else kind) else wrong


def field_faults(value: dict[str, object], kind: typing.Any, path: str) -> list[str]:
    fields = te.get_type_hints(kind, include_extras=True)
    found = []
    for name, field in fields.items():
        marker = te.get_origin(field)
        if name in value:
            found += faults(value[name], field, f"{path}.{name}")
        elif marker is te.Required or (marker is not te.NotRequired and name in kind.__required_keys__):
            found.append(f"{path}: {name} is missing")
    if getattr(kind, "__extra_items__", te.NoExtraItems) is te.NoExtraItems:
        found += [f"{path}: {name} is unknown" for name in value.keys() - fields.keys() - EXTENSIONS]
    return found


module, name = REQUESTS[sys.argv[1]]
sys.exit("\n".join(faults(json.load(sys.stdin), getattr(importlib.import_module(module), name), "request")) or 0)
