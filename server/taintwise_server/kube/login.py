"""What proves who we are, and the files that it is read from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeAlias

# A path is read again from time to time, because its file may be rotated.
Material: TypeAlias = Path | bytes | None


class LoginError(Exception):
    """Credentials could not be obtained. The message holds no secret."""


@dataclass(frozen=True)
class Login:
    authorization: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    seconds: float = field(default=60.0, compare=False)  # until it is fetched again


class LoginSource(Protocol):
    async def fetch(self) -> Login:
        """Raises LoginError."""


@dataclass(frozen=True, repr=False)
class StoredLogin:
    authorization: str = ""
    token_file: Path | None = None
    certificate: Material = None
    key: Material = None

    async def fetch(self) -> Login:
        token = read(self.token_file).decode(errors="replace")
        if self.token_file and not token.strip():
            raise LoginError(f"the token file {self.token_file} is empty")
        return Login(bearer(token) or self.authorization, read(self.certificate), read(self.key))


def bearer(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise LoginError("the token holds a line break or another character that a header cannot carry")
    return token and f"Bearer {token}"


def read(material: Material) -> bytes:
    try:
        return material.read_bytes() if isinstance(material, Path) else material or b""
    except OSError as error:
        raise LoginError(f"cannot read {material!s}: {error.strerror}") from None
