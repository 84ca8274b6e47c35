"""The forms of name that the API server accepts."""

import re
from typing import NamedTuple

from taintwise_simulator.objects.field_errors import FieldError

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


class NameForm(NamedTuple):
    pattern: re.Pattern[str]
    problem: str

    def accepts(self, text: str) -> bool:
        return self.pattern.fullmatch(text) is not None

    def check(self, field: str, text: str) -> None:
        if not self.accepts(text):
            raise FieldError(field, text, self.problem)


DNS_LABEL = NameForm(re.compile(_LABEL), "not a valid name; use up to 63 lower-case letters, digits and '-'")
DNS_SUBDOMAIN = NameForm(re.compile(_SUBDOMAIN), "not a valid name; write a domain, such as gpu.example.com")
LABEL_VALUE = NameForm(re.compile(f"(?:{_WORD})?"), f"not a valid value; use {_WORD_RULE}")
QUALIFIED_NAME = NameForm(
    re.compile(rf"(?:{_SUBDOMAIN}/)?{_WORD}"),
    f"not a valid key; use an optional domain and '/', then {_WORD_RULE}",
)
