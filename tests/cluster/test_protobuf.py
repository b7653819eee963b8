"""Edits in protobuf keep every other byte."""

import pytest

from dibs.cluster import protobuf
from dibs.cluster.protobuf import ANNOTATIONS, FINALIZERS, MAGIC, METADATA

# A name, a generation of 300, a finalizer, the annotations a=1 and b=2, and fields of both fixed sizes.
NAME, GENERATION, FINALIZER = b"\x0a\x01c", b"\x38\xac\x02", b"\x72\x03old"
A, B = b"\x62\x06\x0a\x01a\x12\x011", b"\x62\x06\x0a\x01b\x12\x012"
UNKNOWN = b"\xf9\x01" + b"\xff" * 8 + b"\xfd\x01" + b"\xff" * 4
META = NAME + GENERATION + A + B + FINALIZER + UNKNOWN


def test_a_list_is_replaced():
    assert protobuf.replaced(META, FINALIZERS, []) == NAME + GENERATION + A + B + UNKNOWN
    assert protobuf.replaced(FINALIZER + NAME, FINALIZERS, ["x", "é"]) == NAME + b"\x72\x01x\x72\x02\xc3\xa9"


def test_one_entry_of_a_map_is_set_or_removed():
    assert protobuf.with_entry(A + B, ANNOTATIONS, "a", "3") == B + A[:-1] + b"3"
    assert protobuf.with_entry(A + B, ANNOTATIONS, "b", None) == A


def test_an_edit_of_the_metadata_leaves_a_long_spec_alone():
    spec, kind = b"\x12\xc8\x01" + b' {"a":  "<"}\n'.ljust(200), b"\x0a\x03\x12\x01K"
    stored = MAGIC + kind + b"\x12\xd5\x01" + b"\x0a\x08" + NAME + FINALIZER + spec
    edits = [(METADATA, lambda metadata: protobuf.replaced(metadata, FINALIZERS, []))]
    assert protobuf.edited(stored, edits) == MAGIC + kind + b"\x12\xd0\x01" + spec + b"\x0a\x03" + NAME


def test_a_reply_in_another_encoding_is_not_edited():
    with pytest.raises(ValueError, match="not in protobuf"):
        protobuf.edited(b"{}", [])


def test_a_refusal_is_read():
    refusal = MAGIC + b"\x12\x12" + b"\x1a\x02no" + b"\x22\x09Forbidden" + b"\x30\x93\x03"
    assert protobuf.message_and_reason(refusal) == ("no", "Forbidden")
