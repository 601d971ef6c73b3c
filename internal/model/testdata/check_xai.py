"""Checks a chat request on standard input against the types of xAI's SDK. Unknown fields are errors.

That SDK speaks gRPC, so the few fields that JSON spells differently are converted first.
"""

import json
import sys
import typing

from google.protobuf import json_format
from xai_sdk.proto import chat_pb2


def content_part(part: dict[str, typing.Any]) -> dict[str, typing.Any]:
    if part.pop("type") == "image_url":
        part["image_url"]["image_url"] = part["image_url"].pop("url")
    return part


request = json.load(sys.stdin)
# gRPC streams through another method.
del request["stream"], request["stream_options"]
if "reasoning_effort" in request:
    request["reasoning_effort"] = "EFFORT_" + request["reasoning_effort"].upper()
for tool in request["tools"]:
    del tool["type"]
    tool["function"]["parameters"] = json.dumps(tool["function"]["parameters"])
for message in request["messages"]:
    message["role"] = "ROLE_" + message["role"].upper()
    content = message["content"] or []
    message["content"] = [{"text": content}] if isinstance(content, str) else [content_part(part) for part in content]
    for call in message.get("tool_calls", []):
        del call["type"]
json_format.ParseDict(request, chat_pb2.GetCompletionsRequest())
