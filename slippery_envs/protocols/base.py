"""What all specifications share: strict validation and a stable hash."""

import hashlib
import json
import sys
from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Seed = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A field at its default is neither stored nor hashed, so adding one voids no record.

    For the same reason a default, once released, never changes.
    """


def digest(*parts: object) -> str:
    text = json.dumps(msgspec.to_builtins(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
