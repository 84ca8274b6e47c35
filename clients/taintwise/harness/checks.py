"""What a check is, and how a run of them is reported."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from taintwise_server.common.errors import printable

PASSED, SKIPPED, FAILED = "ok", "skip", "FAIL"


class CheckFailed(Exception):
    """The server's answer is wrong, or there is none."""


class CheckSkipped(Exception):
    """The server's configuration leaves nothing to check."""


class Check(NamedTuple):
    title: str  # starts with the method's name
    run: Callable[[], None]


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise CheckFailed(complaint)


def expect_equal(what: str, found: object, wanted: object) -> None:
    expect(found == wanted, f"{what} is {found!r}, not {wanted!r}")


def run_checks(suites: Iterable[Iterable[Check]], only: str, say: Callable[[str], None]) -> Counter[str]:
    """Runs those whose title holds `only`, and counts the outcomes."""
    outcomes: Counter[str] = Counter()

    def report(outcome: str, text: str) -> None:
        outcomes[outcome] += 1
        say(f"{outcome:<4}  {printable(' '.join(text.split()))}")

    for suite in suites:
        try:
            for check in suite:
                if only in check.title:
                    report(*_outcome(check))
        except CheckFailed as error:
            report(FAILED, f"the rest of this service's checks cannot run: {error}")
    return outcomes


def _outcome(check: Check) -> tuple[str, str]:
    try:
        check.run()
    except CheckSkipped as reason:
        return SKIPPED, f"{check.title}: {reason}"
    except CheckFailed as error:
        return FAILED, f"{check.title}: {error}"
    return PASSED, check.title
