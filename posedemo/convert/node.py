"""One operator of the original, as a mapper sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from posedemo.convert.builder import Axes, Flow, GraphBuilder
from posedemo.geometry import Array

Operand = Flow | Array  # computed, or constant


class UnmappedForm(Exception):
    """The operator is known, but not with what this names."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UnmappedForm(otherwise)


@dataclass(frozen=True)
class Node:
    inputs: Sequence[Operand]
    attributes: Mapping[str, Any]
    shape: Axes  # of its first output
    on: Callable[[Array], list[Array]]  # its outputs for other values of its first input

    @property
    def flow(self) -> Flow:
        if not isinstance(first := self.inputs[0], Flow):
            raise UnmappedForm("a constant first input")
        return first

    def constant(self, number: int) -> Array:
        if isinstance(values := self.inputs[number], Flow):
            raise UnmappedForm("weights or parameters that are not constant")
        return values


Mapper = Callable[[GraphBuilder, Node], Flow | list[Flow]]
