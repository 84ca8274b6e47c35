"""The configuration file, while the server runs."""

from collections.abc import Callable
from pathlib import Path

from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import Config
from taintwise_server.errors import InputError
from taintwise_server.files.documents import read_single_document
from taintwise_server.operations.watched import Watched


class WatchedConfig(Watched[Config]):
    area = "configuration"

    def __init__(self, source: ConfigSource) -> None:
        self._source = source
        # Set this before following the file. It raises InputError for a change that needs a restart.
        self.apply: Callable[[Config], None] | None = None
        super().__init__(source.path or "flags", [Path(source.path)] if source.path else [])

    def _load(self) -> Config:
        # An empty file is valid, and would remove every group. But it is what a failed `>` leaves.
        if self.apply and read_single_document(self.subject) is None:
            raise InputError(f"{self.subject}: it is empty; write {{}} if you mean to remove every setting")
        return self._source.load()

    def _adopt(self, value: Config) -> None:
        assert self.apply
        self.apply(value)
