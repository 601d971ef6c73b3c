"""Checks a generateContent body on standard input against the types of Google's SDK. Unknown fields are errors."""

import sys
import warnings

import pydantic
from google.genai import types


class Request(pydantic.BaseModel, extra="forbid"):
    """The SDK has a type for each part of the body, and none for the whole."""

    contents: list[types.Content]
    system_instruction: types.Content | None = pydantic.Field(None, alias="systemInstruction")
    tools: list[types.Tool] = []
    generation_config: types.GenerationConfig = pydantic.Field(alias="generationConfig")


# The SDK only warns of an enum value that it does not know.
warnings.simplefilter("error")
Request.model_validate_json(sys.stdin.read())
