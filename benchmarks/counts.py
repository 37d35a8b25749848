"""The launches of a compiled program, and the bytes that each reads and writes."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_INSTRUCTION = re.compile(r"\s*(?:ROOT )?%(\S+) = (.+?) ([\w-]+)\((.*?)\)(?:,|$)")
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}


class Launch(NamedTuple):
    kind: str
    site: str  # The part of the step that it belongs to.
    bytes: int
    loop_body: str | None


def launches_in(hlo: str, computation: str | None = None) -> Iterator[Launch]:
    """List the launches of the entry computation, or of a named one.

    A loop counts once, and a fusion that reads a slice counts its whole operand.
    """
    start = hlo.index(f"\n%{computation} " if computation else "\nENTRY ")
    sizes: dict[str, int] = {}
    for line in hlo[start : hlo.index("\n}", start)].splitlines()[2:]:
        if not (found := _INSTRUCTION.match(line)):
            continue
        name, result, op, operands = found.groups()
        shapes = re.findall(r"(\w+)\[([\d,]*)\]", result)
        # A cuBLAS call's second result is its workspace.
        sizes[name] = sum(
            _bytes(*shape) for shape in (shapes[:1] if "__cublas" in line else shapes)
        )
        if op not in _FREE:
            read = sum(sizes[operand] for operand in set(re.findall(r"%([\w.-]+)", operands)))
            body = re.search(r"body=%([\w.-]+)", line)
            yield Launch(_kind(op, line), _site(line), sizes[name] + read, body and body[1])


def _bytes(element: str, dimensions: str) -> int:
    bits = int(re.sub(r"\D", "", element) or 8)
    return max(1, bits // 8) * math.prod(int(size) for size in dimensions.split(",") if size)


def _kind(op: str, line: str) -> str:
    detail = re.search(r'custom_call_target="([^"]+)"|kind=(\w+)', line)
    return (detail[1] or f"fusion {detail[2]}") if detail else op


def _site(line: str) -> str:
    """Name the innermost `jax.named_scope`. Ours are in capitals, as none of JAX's is."""
    name = re.search(r'op_name="([^"]*)"', line)
    scopes = re.findall(r"(?<![\w.])[A-Z][A-Z ]+(?![\w.])", name[1]) if name else []
    return scopes[-1].lower() if scopes else "other"
