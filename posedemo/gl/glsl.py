"""Shader text, with the two things that GLSL lacks: includes, and defines from outside. Needs no device."""

import re
from collections.abc import Mapping

from posedemo.system.resources import SHADERS


def shader_text(file: str, defines: Mapping[str, int]) -> str:
    path = SHADERS / file
    text = re.sub(
        r'^#include "(.+)"$',
        lambda match: (path.parent / match[1]).read_text("utf-8"),
        path.read_text("utf-8"),
        flags=re.MULTILINE,
    )
    version, _, body = text.partition("\n")  # #version has to stay first
    return "\n".join([version, *(f"#define {name} {value}" for name, value in defines.items()), body])
