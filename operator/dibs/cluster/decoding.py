"""JSON from the API server. It stores values 10,000 levels deep, and Python's decoders give up near 1,000.

So dibs reads nothing that lies more than 128 levels down, and deep nesting, as in managedFields, has no other
effect on any kind.
"""

import json
import re
from collections.abc import AsyncIterable, AsyncIterator

import orjson

from dibs.api import Json

# Deeper than any field that dibs reads, and than the limit on a spec, which one that is cut still exceeds.
DEPTH = 128
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+"?)*+(?:([\[{])|([\]}])|\Z)', re.DOTALL)


def decode(data: bytes) -> Json:
    """Raises `json.JSONDecodeError` only for what is no JSON, such as a reply that was cut off."""
    try:
        found: Json = orjson.loads(data)
    except orjson.JSONDecodeError:
        found = json.loads(_cut(data).decode(errors="replace"), parse_int=_number)
    return found


def tamed(data: bytes) -> str:
    """The same JSON, such that Python's own decoder reads it as `decode` does, and it can be copied."""
    try:
        return orjson.dumps(orjson.loads(data)).decode()  # orjson encodes 255 levels at most.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return json.dumps(decode(_cut(data)))


def _number(text: str) -> float:
    """As orjson reads it, which can encode no integer beyond 64 bits."""
    return int(text) if len(text) <= 20 and -(2**63) <= int(text) < 2**64 else float(text)


def _cut(data: bytes) -> bytes:
    """The same JSON, with null in place of each list or object that lies below `DEPTH`."""
    kept, start, depth = [], 0, 0
    for match in _NEXT_BRACKET.finditer(data):
        if match.lastindex == 1:
            depth += 1
            if depth == DEPTH + 1:
                kept += [data[start : match.start(1)], b"null"]
                start = len(data)
        elif match.lastindex == 2:
            depth -= 1
            if depth == DEPTH:
                start = match.end()
    return b"".join([*kept, data[start:]])


async def lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line
