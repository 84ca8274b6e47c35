"""What has been bought and booked for each request.

It is a ConfigMap of ours, since a request's status goes with the request, and may be a user's to write.
"""

import msgspec

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError
from taintwise_simulator.objects.meta import Manifest, Time
from taintwise_simulator.provisioning.request_plans import Booking

NAME = "taintwise-provisioning"
_FORMAT = "1"


class Purchase(msgspec.Struct, rename="camel", omit_defaults=True):
    """One order. It is stored before it is sent."""

    group: str
    count: int
    size_before: int
    is_placed: bool = False
    earlier: set[int] = set()  # checksums of the machines that are not of this order
    ahead: int = 0  # earlier orders whose machines were not listed yet
    machines: list[str] = []  # those of this order, by their lasting names


class RequestState(msgspec.Struct, rename="camel", omit_defaults=True):
    request: str  # its key
    since: Time  # its timeout counts from here
    size: int = 0  # the nodes that it was planned on; 0 while it has no claim to any
    booking: Booking = ()
    purchases: list[Purchase] = []
    most: int = 0  # the machines that may be bought for it in all
    is_ordering: bool = False  # some orders of one plan have yet to be placed
    is_over: bool = False
    failure: tuple[str, str] | None = None  # the reason and the message of `Failed`
    give_back_until: Time | None = None

    @property
    def bought(self) -> int:
        return sum(purchase.count for purchase in self.purchases)

    @property
    def nodes(self) -> set[str]:
        return {node for _, node, _ in self.booking}


class RequestStore:
    """`load` and `save` raise ClusterError, and `save` does so too if another replica has written first."""

    def __init__(self, source: ClusterSource, namespace: str) -> None:
        self.entries: dict[str, RequestState] = {}  # by the request's uid
        self._api, self._path = source.api, f"/api/v1/namespaces/{namespace}/configmaps"
        self._metadata: Manifest | None = None
        self._stored = "{}"

    async def load(self) -> bool:
        """Drops what was not saved. Returns whether somebody else has written since we last looked."""
        metadata, text = self._metadata, self._stored
        if self._api:
            # A list, since the chart grants no `get`.
            found = await self._api.request(
                "GET", self._path, params={"fieldSelector": f"metadata.name={NAME}"}
            )
            stored = next(iter(found.get("items") or ()), None)
            metadata, text = (stored["metadata"], _text_of(stored)) if stored else (None, "{}")
        try:
            self.entries = msgspec.json.decode(text, type=dict[str, RequestState])
        except msgspec.DecodeError as error:
            raise _unreadable(str(error)) from None
        has_changed = text != self._stored
        self._metadata, self._stored = metadata, text
        return has_changed

    async def save(self) -> None:
        text = msgspec.json.encode(self.entries, order="deterministic").decode()
        if self._api and text != self._stored:
            manifest = {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": self._metadata or {"name": NAME},
                "data": {"format": _FORMAT, "requests": text},
            }
            method, path = ("PUT", f"{self._path}/{NAME}") if self._metadata else ("POST", self._path)
            self._metadata = (await self._api.request(method, path, manifest))["metadata"]
        self._stored = text


def _text_of(config_map: Manifest) -> str:
    data = config_map.get("data") or {}
    if data.get("format") != _FORMAT:
        raise _unreadable(f"its format is {data.get('format')!r}, and this release reads only {_FORMAT!r}")
    return str(data.get("requests", ""))


def _unreadable(why: str) -> ClusterError:
    return ClusterError(
        f"ConfigMap {NAME} cannot be read, so no request is answered until it is deleted: {why}"
    )
