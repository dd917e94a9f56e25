"""Run by gdb: prints each frame, with those of its variables that are numbers, as a line of JSON."""

import json
from typing import Any

import gdb


def number(value: Any) -> object:
    """Addresses are left out, because gdb starts the program with another environment."""
    code = value.type.strip_typedefs().code
    if code not in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_FLT):
        return None
    if value.is_optimized_out:
        return "<optimized out>"
    return float(value) if code == gdb.TYPE_CODE_FLT else int(value)


def variables(frame: Any) -> dict[str, object]:
    found: dict[str, object] = {}
    block = frame.block()
    while True:
        for symbol in block:
            if (symbol.is_argument or symbol.is_variable) and not symbol.name.startswith("__"):
                found.setdefault(symbol.name, number(symbol.value(frame)))
        if block.function:
            return {name: value for name, value in found.items() if value is not None}
        block = block.superblock


def main() -> None:
    frame: Any = gdb.newest_frame()
    while frame:
        kind = frame.type()
        description = {"function": frame.name(), "line": frame.find_sal().line, "variables": variables(frame)}
        print(json.dumps({**description, "inlined": kind == gdb.INLINE_FRAME, "tail_call": kind == gdb.TAILCALL_FRAME}))
        frame = None if frame.name().endswith("main") else frame.older()


main()
