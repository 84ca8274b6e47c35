"""The log's two formats. In neither can a user's text start a line or steer a terminal."""

import json
import logging
import re
from datetime import UTC, datetime

from taintwise_server.common.errors import printable

_PLACEHOLDER = re.compile(r"(?:\b(group|node|pod) )?%[.\d]*[sdrf]")


def start_logging(format_name: str, level_name: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if format_name == "json" else TextFormatter())
    level = logging.getLevelNamesMapping()[level_name.upper()]
    # The libraries' debug output would drown ours.
    logging.basicConfig(level=max(level, logging.INFO), handlers=[handler])
    logging.getLogger("taintwise_server").setLevel(level)
    logging.captureWarnings(True)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record)} {record.levelname} {record.getMessage()}"]
        if record.exc_info:
            lines += [f"  | {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(printable, lines))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_subjects(record),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def _subjects(record: logging.LogRecord) -> dict[str, str]:
    """A message written as "group %s ..." gets the field `group`, and likewise for a node or a pod."""
    names = _PLACEHOLDER.findall(str(record.msg))
    found = {name: str(value) for name, value in zip(names, record.args or (), strict=False) if name}
    return found | getattr(record, "subjects", {})
