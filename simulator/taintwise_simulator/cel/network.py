"""Kubernetes' functions for IP addresses, CIDRs and URLs, which follow Go's parsers."""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address, ip_interface
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, unquote, unquote_to_bytes

from taintwise_simulator.cel.messages import Scalar
from taintwise_simulator.cel.scalars import succeeds, text_of

_URL = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):)?([^?]*)\??(.*)", re.DOTALL)
_HOST = re.compile(
    r"(?:[-\w.:~!$&'()*+,;=%@]*@)?"
    r"((?:\[([0-9A-Fa-f:.]+(?:%25[^\]]*)?)\]|((?:[-\w.~!$&'()*+,;=<>\"]|[^\0-\x7f]|%[89A-Fa-f]\w|%25)*))"
    r"(?::([0-9]*))?)",
    re.ASCII,
)
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_ESCAPED_PATH = re.compile(r"[-\w.~!$&'()*+,;=:@\[\]%/]*", re.ASCII)


def _parse_ip(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"{text!r} has a zone, or is an IPv4 address written as IPv6")
    return address


def _parse_cidr(text: str) -> IPv4Interface | IPv6Interface:
    address, _, length = text.partition("/")
    if not re.fullmatch(r"0|[1-9][0-9]{0,2}", length):
        raise ValueError(f"{text!r} does not end in a prefix length")
    return ip_interface(f"{_parse_ip(address)}/{length}")


def _ip(text: str) -> Any:
    return Scalar(kind="ip", text=str(_parse_ip(text)))


def _cidr(text: str) -> Any:
    return Scalar(kind="cidr", text=str(_parse_cidr(text)))


def _address(value: Any) -> IPv4Address | IPv6Address:
    return _parse_ip(value if isinstance(value, str) else text_of(value, "ip"))


def _prefix(value: Any) -> IPv4Interface | IPv6Interface:
    return _parse_cidr(value if isinstance(value, str) else text_of(value, "cidr"))


def _contains_ip(cidr: Any, ip: Any) -> bool:
    return _address(ip) in _prefix(cidr).network


def _contains_cidr(cidr: Any, other: Any) -> bool:
    outer, inner = _prefix(cidr).network, _prefix(other).network
    return inner.network_address in outer and outer.prefixlen <= inner.prefixlen


def _is_link_local_multicast(ip: Any) -> bool:
    octets = _address(ip).packed
    return octets[:3] == b"\xe0\0\0" if len(octets) == 4 else octets[0] == 0xFF and octets[1] & 0xF == 2


def _is_global_unicast(ip: Any) -> bool:
    """Private addresses count too."""
    address = _address(ip)
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and address.packed != b"\xff" * 4


class _Url(NamedTuple):
    scheme: str
    host: str
    hostname: str
    port: str
    path: str
    query: str


def _split_url(text: str, *, is_request: bool) -> _Url:
    scheme, path, query = (_URL.findall(text))[0]
    if re.search(r"[\0-\x1f\x7f]", text) or not (scheme or path.startswith("/") or text == "*"):
        raise ValueError(f"{text!r} is neither an absolute URL nor an absolute path")
    authority = ""
    if scheme and not path.startswith("/"):
        path = ""  # as in mailto:someone
    elif path.startswith("//") and (scheme or not (is_request or path.startswith("///"))):
        authority, slash, rest = path[2:].partition("/")
        path = slash + rest
    host = _HOST.fullmatch(authority)
    if host is None or _BAD_ESCAPE.search(authority + "/" + path):
        raise ValueError(f"{text!r} has an invalid host, port or escape")
    if host[2]:
        IPv6Address(host[2].partition("%")[0])
    return _Url(scheme.lower(), unquote(host[1]), unquote(host[2] or host[3]), host[4] or "", path, query)


def check_request_url(text: str) -> None:
    _split_url(text, is_request=True)


def _url(text: str) -> Any:
    check_request_url(text)
    if _BAD_ESCAPE.search(text.partition("#")[2]):
        raise ValueError(f"{text!r} has an invalid escape")
    scheme = _parts(Scalar(kind="url", text=text)).scheme
    return Scalar(kind="url", text=scheme + text[len(scheme) :])


def _parts(url: Any) -> _Url:
    return _split_url(text_of(url, "url").partition("#")[0], is_request=False)


def _escaped_path(url: Any) -> str:
    path = _parts(url).path
    return path if _ESCAPED_PATH.fullmatch(path) else quote(unquote_to_bytes(path), safe="$&+,/:;=@")


def _query(url: Any) -> dict[str, list[str]]:
    pairs = [
        pair for pair in _parts(url).query.split("&") if ";" not in pair and not _BAD_ESCAPE.search(pair)
    ]
    return parse_qs("&".join(pairs), keep_blank_values=True)


FUNCTIONS: dict[str, Callable[..., object]] = {
    "ip string -> ip": _ip,
    "isIP string -> bool": succeeds(_parse_ip),
    "ip.isCanonical string -> bool": lambda text: str(_parse_ip(text)) == text,
    ".family ip -> int": lambda ip: _address(ip).version,
    ".isUnspecified ip -> bool": lambda ip: _address(ip).is_unspecified,
    ".isLoopback ip -> bool": lambda ip: _address(ip).is_loopback,
    ".isLinkLocalUnicast ip -> bool": lambda ip: _address(ip).is_link_local,
    ".isLinkLocalMulticast ip -> bool": _is_link_local_multicast,
    ".isGlobalUnicast ip -> bool": _is_global_unicast,
    "cidr string -> cidr": _cidr,
    "isCIDR string -> bool": succeeds(_parse_cidr),
    ".containsIP cidr string -> bool": _contains_ip,
    ".containsIP cidr ip -> bool": _contains_ip,
    ".containsCIDR cidr string -> bool": _contains_cidr,
    ".containsCIDR cidr cidr -> bool": _contains_cidr,
    ".ip cidr -> ip": lambda cidr: _ip(str(_prefix(cidr).ip)),
    ".masked cidr -> cidr": lambda cidr: _cidr(str(_prefix(cidr).network)),
    ".prefixLength cidr -> int": lambda cidr: _prefix(cidr).network.prefixlen,
    "url string -> url": _url,
    "isURL string -> bool": succeeds(check_request_url),
    ".getScheme url -> string": lambda url: _parts(url).scheme,
    ".getHost url -> string": lambda url: _parts(url).host,
    ".getHostname url -> string": lambda url: _parts(url).hostname,
    ".getPort url -> string": lambda url: _parts(url).port,
    ".getEscapedPath url -> string": _escaped_path,
    ".getQuery url -> map<string,list<string>>": _query,
}
