"""Reads the configuration file, and adds the command line's flags to it."""

from dataclasses import dataclass

from msgspec.structs import replace

from taintwise_server.common.errors import InputError
from taintwise_server.config.backends import tagged
from taintwise_server.config.schema import Config
from taintwise_server.config.validation import validate
from taintwise_server.manifests.documents import parse_documents, read_single_document
from taintwise_server.manifests.limits import MemoryBudget, TextError, TooLargeError
from taintwise_server.manifests.text import refusal
from taintwise_simulator.objects.codec import convert, without_nulls
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.declaration import within


def decode_config(document: object) -> Config:
    """Raises FieldError."""
    if isinstance(document, dict) and isinstance(backend := document.get("backend"), dict):
        with within("backend"):
            document = document | {"backend": tagged(without_nulls(backend))}
    return convert(document, Config)


@dataclass(frozen=True)
class ConfigSource:
    path: str | None = None
    taints: TaintClassifier = TaintClassifier()
    allowed_scheduler_names: tuple[str, ...] = ()
    bypassed_scheduler_names: tuple[str, ...] = ()

    def load(self) -> Config:
        """Raises InputError."""
        return self._decode(read_single_document(self.path) if self.path else None)

    def parse(self, text: str) -> Config:
        """From the file's text, which `path` only names. Raises InputError."""
        try:
            documents = [
                each.content for each in parse_documents(text.removeprefix("\ufeff"), MemoryBudget())
            ]
        except (TextError, TooLargeError) as error:
            raise refusal(str(self.path), error) from None
        documents = [document for document in documents if document is not None]
        if len(documents) > 1:
            raise InputError(f"{self.path}: it has {len(documents)} YAML documents; merge them into one")
        return self._decode(next(iter(documents), None))

    def _decode(self, document: object) -> Config:
        try:
            config = self._with_flags(decode_config({} if document is None else document))
            validate(config)
        except FieldError as error:
            raise InputError(f"{self.path or 'flags'}: {error}") from None
        return config

    def _with_flags(self, config: Config) -> Config:
        taints = TaintClassifier(
            config.taints.startup + self.taints.startup,
            config.taints.startup_prefixes + self.taints.startup_prefixes,
            config.taints.status + self.taints.status,
            config.taints.status_prefixes + self.taints.status_prefixes,
        )
        return replace(
            config,
            taints=taints,
            allowed_scheduler_names=config.allowed_scheduler_names + self.allowed_scheduler_names,
            bypassed_scheduler_names=config.bypassed_scheduler_names + self.bypassed_scheduler_names,
        )
