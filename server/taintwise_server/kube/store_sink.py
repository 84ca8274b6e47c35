"""Decodes one kind's objects into the store."""

import logging

import msgspec

from taintwise_server.kube.sharing import Siblings
from taintwise_server.sources.store import KEPT_WHOLE, Store
from taintwise_simulator.objects.codec import from_json
from taintwise_simulator.objects.meta import KubeObject

log = logging.getLogger(__name__)


class Informer:
    def __init__(self, store: Store, model: type[KubeObject]) -> None:
        self._store, self._model = store, model
        self._siblings = Siblings()
        self.undecodable: dict[str, str] = {}  # by key, what is wrong; the store has the last good copy

    def put(self, key: str, body: msgspec.Raw, api_version: str) -> None:
        try:
            decoded = from_json(self._model, body, api_version)
        except Exception as error:
            self._report(key, str(error))
            return
        self.undecodable.pop(key, None)
        self._siblings.share(decoded, self._store.of(self._model).get(key))
        self._store.put(decoded, bytes(body) if self._model in KEPT_WHOLE else b"")

    def remove(self, key: str) -> None:
        self.undecodable.pop(key, None)
        if gone := self._store.of(self._model).get(key):
            self._siblings.forget(gone)
        self._store.remove(self._model, key)

    def _report(self, key: str, problem: str) -> None:
        message = f"cannot decode {self._model.__name__} {key}: {problem}"
        if self.undecodable.get(key) != message:
            log.warning("%s", message)
        self.undecodable[key] = message
