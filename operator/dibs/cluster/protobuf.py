"""Edits an object in Kubernetes' protobuf encoding, and leaves the bytes of every other field as they are.

The numbers of the fields are in Kubernetes' `generated.proto` files, and are never reused.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
OBJECT = 2  # of the envelope that follows the magic bytes
METADATA = 1
RESOURCE_VERSION, ANNOTATIONS, FINALIZERS = 6, 12, 14  # of the metadata
MESSAGE, REASON = 3, 4  # of a Status
KEY, VALUE = 1, 2  # of an entry of a map
VARINT, WITH_LENGTH = 0, 2
FIXED_SIZES = {1: 8, 5: 4}

Edit = Callable[[bytes], bytes]


class Field(NamedTuple):
    number: int
    content: bytes
    encoded: bytes  # with its tag and length


def edited(reply: bytes, edits: Iterable[tuple[int, Edit]]) -> bytes:
    """Return the object with each edit made to the part of that number, such as `METADATA`."""

    def edit_parts(message: bytes) -> bytes:
        for number, edit in edits:
            message = _within(message, number, edit)
        return message

    if not reply.startswith(MAGIC):
        raise ValueError("the API server's reply is not in protobuf")
    return MAGIC + _within(reply.removeprefix(MAGIC), OBJECT, edit_parts)


def message_and_reason(refusal: bytes) -> tuple[str, str]:
    status = b"".join(contents(refusal.removeprefix(MAGIC), OBJECT))
    return b"".join(contents(status, MESSAGE)).decode(), b"".join(contents(status, REASON)).decode()


def replaced(message: bytes, number: int, values: Iterable[bytes | str]) -> bytes:
    """Return the message with these values, and no others, in the field."""
    others = b"".join(each.encoded for each in _fields(message) if each.number != number)
    return others + b"".join(encode({number: value}) for value in values)


def with_entry(message: bytes, number: int, key: str, value: str | None) -> bytes:
    """Return the message with one entry of a map set, or for None removed."""
    others = [entry for entry in contents(message, number) if contents(entry, KEY) != [key.encode()]]
    return replaced(message, number, others if value is None else [*others, encode({KEY: key, VALUE: value})])


def contents(message: bytes, number: int) -> list[bytes]:
    return [each.content for each in _fields(message) if each.number == number]


def encode(fields: Mapping[int, bytes | str]) -> bytes:
    """Return a message of strings and other messages."""
    encoded = b""
    for number, value in fields.items():
        content = value.encode() if isinstance(value, str) else value
        encoded += _varint(number << 3 | WITH_LENGTH) + _varint(len(content)) + content
    return encoded


def _within(message: bytes, number: int, edit: Edit) -> bytes:
    return replaced(message, number, [edit(b"".join(contents(message, number)))])


def _fields(message: bytes) -> Iterator[Field]:
    end = 0
    while (begin := end) < len(message):
        tag, start = _read_varint(message, begin)
        if (wire_type := tag & 7) == WITH_LENGTH:
            size, start = _read_varint(message, start)
            end = start + size
        else:
            end = _read_varint(message, start)[1] if wire_type == VARINT else start + FIXED_SIZES[wire_type]
        yield Field(tag >> 3, message[start:end], message[begin:end])


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """Return the number, and where it ends. Each byte has 7 bits of it, and an 8th if another follows."""
    end = next(place for place in range(start, len(data)) if data[place] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[start:end])), end


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
