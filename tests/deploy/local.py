"""Stands in for a container engine: a container's own command, as a process on loopback."""

import re
from collections import defaultdict

from tests.support.programs import free_port


class Localiser:
    """Maps the volumes' paths to folders, every host to loopback, and each port to a free one."""

    def __init__(self, hosts=()):
        self.ports = defaultdict(free_port)
        names = "|".join(map(re.escape, ["0.0.0.0", "127.0.0.1", *hosts]))
        self._address = re.compile(rf"(?:(?<![\w.-])(?:{names})|(?<==)):(\d{{4}})\b")

    def words(self, words, mounts):
        """`mounts` has the folder for each path in the container."""
        return [self._paths(self._addresses(word), mounts) for word in words]

    def _addresses(self, word):
        word = re.sub(r"(?<=^--secure-port=)\d{4}$", lambda port: str(self.ports[int(port[0])]), word)
        word = self._address.sub(lambda address: f"127.0.0.1:{self.ports[int(address[1])]}", word)
        return word.replace("0.0.0.0", "127.0.0.1") if word.endswith("=0.0.0.0") else word

    def _paths(self, word, mounts):
        path = re.search(r"(?:^|(?<==))/.*", word)
        if path is None:
            return word
        mounted = [target for target in mounts if f"{path[0]}/".startswith(f"{target}/")]
        assert mounted, f"{path[0]} is on none of the container's volumes"
        return word.replace(mounted[0], str(mounts[mounted[0]]), 1)
