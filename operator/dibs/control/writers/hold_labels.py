"""A template's labels, as holds and bridges carry them.

Injectors and policies act on a pod's labels in any namespace. So dibs's pods have each label under a key
of dibs's own, and the selectors that are meant for those pods are rewritten to match.

dibs.dev/set, dibs.dev/task, dibs.dev/queue and the keys in holds.copyLabels are copied as they are, when a
hold is made.
"""

import hashlib
from collections.abc import Container

from dibs.api import names
from dibs.api.selectors import Labels, Selector

# Labels of dibs's own kinds, by which people select a set's or a queue's holds.
ALWAYS_COPIED = (names.SET, names.TASK, names.QUEUE)


def encoded_key(key: str) -> str:
    return names.ENCODED_LABEL + hashlib.sha256(key.encode()).hexdigest()[:20]


def encode(labels: Labels, copied: Container[str] = ()) -> dict[str, str]:
    """The labels under their encoded keys, and those in `copied` under their own too."""
    plain = {key: value for key, value in labels.items() if key in copied or key in ALWAYS_COPIED}
    return {encoded_key(key): value for key, value in labels.items()} | plain


def encode_selector(selector: Selector) -> Selector:
    return tuple(each._replace(key=encoded_key(each.key)) for each in selector)
