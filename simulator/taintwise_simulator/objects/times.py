"""Keeps the times in objects far enough from the ends of the calendar for any arithmetic on them.

Kubernetes stores any time, and serves years such as 10000 and -1, which Python cannot hold.
"""

import re
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import force_setattr

# A duration is at most 292 years, and a year before 1000 is not written with four digits.
EARLIEST, LATEST = datetime(1300, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_FAR_TIME = (
    r"(-\d{4,12}|0\d{3}|1[0-2]\d\d|9\d{3}|\d{5,12})-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)"
)
_FAR_TEXT = re.compile(_FAR_TIME, re.ASCII)
_FAR_JSON = re.compile(f'":"{_FAR_TIME}"'.encode())
_TIME_KEY = re.compile(r"time|timeAdded|[a-zA-Z]+(?:Time|Timestamp)")


def clamp_field(model: Struct, name: str) -> None:
    time = getattr(model, name)
    if time is not None and not EARLIEST.year <= time.year < LATEST.year:
        force_setattr(model, name, EARLIEST if time.year < EARLIEST.year else LATEST)


def clamp_text(key: object, text: str) -> str:
    """For the value of any key of a manifest."""
    far = _FAR_TEXT.fullmatch(text)
    if far is None or not _TIME_KEY.fullmatch(str(key)):
        return text
    return f"{EARLIEST if int(far[1]) < EARLIEST.year else LATEST:%Y-%m-%dT%H:%M:%SZ}"


def clamp_json(body: bytes) -> bytes:
    """For compact JSON that others will read: Go refuses a whole list if one year is not of four digits."""

    def clamped(found: re.Match[bytes]) -> bytes:
        key = body[body.rfind(b'"', 0, found.start()) + 1 : found.start()].decode()
        return f'":"{clamp_text(key, found[0][3:-1].decode())}"'.encode()

    return _FAR_JSON.sub(clamped, body)
