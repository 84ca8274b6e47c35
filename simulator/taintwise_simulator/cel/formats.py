"""Kubernetes' named string formats. What `validate` says of a bad value is in our words, not Kubernetes'."""

import re
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

from taintwise_simulator.cel.messages import Scalar
from taintwise_simulator.cel.network import check_request_url
from taintwise_simulator.cel.scalars import succeeds, text_of
from taintwise_simulator.objects.names import DNS_LABEL, LABEL_VALUE

_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/][A-Za-z0-9+/=])")
_TIME = re.compile(r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:.\d+)?(?:z|[+-]\d\d:\d\d)", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
# Unlike in DNS, only the whole name is limited in length.
_SUBDOMAIN_PART = re.compile(r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?")


def _is_subdomain(text: str) -> bool:
    return len(text) <= 253 and all(map(_SUBDOMAIN_PART.fullmatch, text.split(".")))


def _is_qualified_name(text: str) -> bool:
    domain, slash, name = text.rpartition("/")
    return bool(name) and LABEL_VALUE.accepts(name) and (not slash or _is_subdomain(domain))


def _is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text)) and succeeds(date.fromisoformat)(text)


def _is_date_time(text: str) -> bool:
    day, time, *_ = *text.lower().split("t"), ""
    return _is_date(day) and bool(_TIME.fullmatch(time))


def _as_prefix(accepts: Callable[[str], bool], text: str) -> bool:
    """Kubernetes replaces a final dash, and the character before it, by one letter."""
    return accepts(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


_NAMES: dict[str, Callable[[str], bool]] = {
    "dns1123Label": DNS_LABEL.accepts,
    "dns1123Subdomain": _is_subdomain,
    "dns1035Label": lambda text: DNS_LABEL.accepts(text) and text[0].isalpha(),
}
FORMATS: dict[str, Callable[[str], object]] = {
    **_NAMES,
    **{f"{name}Prefix": partial(_as_prefix, accepts) for name, accepts in _NAMES.items()},
    "qualifiedName": _is_qualified_name,
    "labelValue": LABEL_VALUE.accepts,
    "uri": succeeds(check_request_url),
    "uuid": _UUID.fullmatch,
    "byte": _BASE64.fullmatch,
    "date": _is_date,
    "datetime": _is_date_time,
}


def named(name: str) -> Any:
    return Scalar(kind="format", text=name)


def problems(format_: Any, text: str) -> list[str]:
    name = text_of(format_, "format")
    return [] if FORMATS[name](text) else [f"not a valid {name}"]
