"""Finds the autoscaler among the Deployments, and reads its command line."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.workloads import Deployment, Program

Flags: TypeAlias = dict[str, list[str]]  # each flag's values, in order

_AUTOSCALER = re.compile(r"(?:.*/)?cluster-autoscaler(?:-(?:amd64|arm64|s390x))?(?:[:@][^/]*)?")
_TAG = re.compile(r":v?(\d{1,3})\.(\d{1,3})\b[^/]*$")
_SHELLS = ("sh", "bash", "ash", "dash")


class Autoscaler(NamedTuple):
    deployment: Deployment
    image: str
    flags: Flags
    has_hidden_flags: bool  # a shell adds flags that the manifest does not show
    sidecar: Flags | None  # those of `taintwise serve` in the same pod

    def __str__(self) -> str:
        return f"Deployment {self.deployment.key}"

    def last(self, name: str) -> str | None:
        return self.flags.get(name, [None])[-1]

    @property
    def release(self) -> tuple[int, int] | None:
        tag = _TAG.search(self.image.partition("@")[0])
        return (int(tag[1]), int(tag[2])) if tag else None

    @property
    def has_view(self) -> bool:
        if self.sidecar is None:
            return "kubeconfig" in self.flags or self.has_hidden_flags
        return "view-listen" in self.sidecar or (
            "autoscaler-dir" in self.sidecar and "no-view" not in self.sidecar
        )


def find_autoscalers(snapshot: Snapshot, name: str = "") -> list[Autoscaler]:
    """`name` may have a namespace. Without one, autoscalers that call a gRPC provider hide the others."""
    deployments = (d for _, d in sorted(snapshot.of(Deployment).items()) if name in ("", d.name, d.key))
    found = [autoscaler for d in deployments if (autoscaler := _autoscaler_in(d, is_named=bool(name)))]
    ours = [a for a in found if a.sidecar is not None or a.last("cloud-provider") == "externalgrpc"]
    return ours or found


def _autoscaler_in(deployment: Deployment, *, is_named: bool) -> Autoscaler | None:
    spec = deployment.spec.template.spec
    sidecar = next((c for c in (*spec.containers, *spec.init_containers) if _is_taintwise(c)), None)
    others = [container for container in spec.containers if container is not sidecar]
    program = next(filter(_is_autoscaler, others), others[0] if is_named and others else None)
    if program is None:
        return None
    script = _script(program)
    is_hidden = any(sign in script for sign in ("$", "`", "xargs"))
    ours = parse_flags(_words(sidecar)) if sidecar else None
    return Autoscaler(deployment, program.image, parse_flags(_words(program)), is_hidden, ours)


def _is_autoscaler(program: Program) -> bool:
    runs = _words(program) if _script(program) else program.command[:1]
    is_named_so = any(_AUTOSCALER.fullmatch(word) for word in (program.image, *runs))
    return is_named_so or "--cloud-provider=externalgrpc" in _words(program)


def _is_taintwise(program: Program) -> bool:
    words = _words(program)
    return "serve" in words and any("taintwise" in word for word in (program.image, program.name, *words[:1]))


def _script(program: Program) -> str:
    words = (*program.command, *program.args)
    is_shell = len(words) > 2 and words[0].rpartition("/")[2] in _SHELLS and words[1].endswith("c")
    return words[2] if is_shell else ""


def _words(program: Program) -> list[str]:
    words, script = [*program.command, *program.args], _script(program)
    if not script:
        return words
    try:
        return [*shlex.split(script.replace("\\\n", " "), comments=True), *words[3:]]
    except ValueError:
        return [*script.split(), *words[3:]]


def parse_flags(words: Iterable[str]) -> Flags:
    """A flag without a value is "true"."""
    flags: Flags = defaultdict(list)
    awaiting = ""
    for word in words:
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            name = name.replace("_", "-")
            flags[name].append(value if has_value else "true")
            awaiting = "" if has_value else name
        else:
            if awaiting and not re.match(r"-[A-Za-z]", word):
                flags[awaiting][-1] = word
            awaiting = ""
    return dict(flags)
