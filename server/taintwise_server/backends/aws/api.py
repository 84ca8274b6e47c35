"""Calls to AWS. Reads are retried by the SDK, and a write is sent once."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from taintwise_server.backends.backend import OutcomeUnknown
from taintwise_server.common.errors import Grounds, InputError, Refused

Reply = dict[str, Any]
READS_AT_ONCE = 8
_WRITES = ("SetDesiredCapacity", "SetInstanceProtection", "TerminateInstanceInAutoScalingGroup")
_DENIALS = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
# Signatures expire and credentials are renewed, so these may pass too.
_PASSING = (
    "Throttl",
    "LimitExceeded",
    "TooManyRequests",
    "Contention",
    "InProgress",
    "Expired",
    "AuthFailure",
)
# `max_attempts: 1` would still retry once. Settings in code outrank AWS_MAX_ATTEMPTS and the profile.
_WRITE_SETTINGS = {"retries": {"mode": "standard", "total_max_attempts": 1}, "read_timeout": 10}
_READ_SETTINGS = {"retries": {"mode": "standard", "total_max_attempts": 3}, "read_timeout": 20}


class AwsError(Refused):
    def __init__(self, action: str, code: str, message: str, status: int = 0) -> None:
        """`status` is HTTP's, or 0 without an answer."""
        self.action, self.code, self.is_denial = action, code, code in _DENIALS
        # The same request would fail again.
        self.is_lasting = self.is_denial or (status in (400, 404) and not any(w in code for w in _PASSING))
        grounds = Grounds.FAILED_PRECONDITION if self.is_lasting else Grounds.UNAVAILABLE
        super().__init__(grounds, f"{action} failed with {code}: {message}")


class UnansweredError(AwsError):
    """AWS may have acted."""


class Aws:
    """An action is named as in an IAM policy, such as `ec2:DescribeImages`. Each call raises AwsError."""

    def __init__(self, region: str) -> None:
        """Raises InputError."""
        self.denied: dict[str, str] = {}  # by action, why its latest call was denied
        self._sdk = Sdk(region)
        self.region = self._sdk.region

    async def read(self, action: str, **params: Any) -> Reply:
        try:
            reply = await self._sdk.send(action, params)
        except AwsError as error:
            if error.is_denial:
                self.denied[action] = str(error)
            raise
        self.denied.pop(action, None)
        return reply

    async def read_all(self, action: str, key: str, **params: Any) -> list[Reply]:
        """A page may be short, or empty, and still not be the last."""
        reply = await self.read(action, **params)
        items = list(reply.get(key, ()))
        while token := reply.get("NextToken"):
            reply = await self.read(action, **params, NextToken=token)
            items += reply.get(key, ())
        return items

    async def write(self, action: str, **params: Any) -> None:
        """Also raises OutcomeUnknown."""
        try:
            await self.read(action, **params)
        except UnansweredError as error:
            raise OutcomeUnknown(f"AWS may or may not have made the change: {error}") from None

    def close(self) -> None:
        self._sdk.close()


class Sdk:
    """boto3, which blocks, in threads."""

    def __init__(self, region: str) -> None:
        try:
            import boto3
            from botocore.exceptions import BotoCoreError
        except ImportError:
            raise InputError(
                "the aws back end needs boto3; install it with: pip install 'taintwise[aws]'"
            ) from None
        try:
            # The autoscaler's SDK reads AWS_REGION, and boto3 only AWS_DEFAULT_REGION.
            self._session = boto3.Session(region_name=region or os.environ.get("AWS_REGION") or None)
            self.region: str = self._session.region_name
        except BotoCoreError as error:
            raise InputError(f"the AWS settings cannot be used: {error}") from None
        if not self.region:
            raise InputError("the aws back end has no region; set backend.region, or AWS_REGION")
        self._clients: dict[tuple[str, bool], Any] = {}
        self._opening = asyncio.Lock()  # a session is not safe in several threads, though its clients are
        # A write has just passed its checks, so it must not wait behind reads.
        self._threads = {
            False: ThreadPoolExecutor(4 * READS_AT_ONCE, "aws"),
            True: ThreadPoolExecutor(64, "aws"),
        }

    async def send(self, action: str, params: Reply) -> Reply:
        from botocore import exceptions, xform_name

        service, _, operation = action.partition(":")
        is_write, loop = operation in _WRITES, asyncio.get_running_loop()
        try:
            if (service, is_write) not in self._clients:
                async with self._opening:
                    await loop.run_in_executor(self._threads[False], self._open, service)
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            raise AwsError(action, type(error).__name__, str(error)) from None
        method = getattr(self._clients[service, is_write], xform_name(operation))
        try:
            reply: Reply = await loop.run_in_executor(self._threads[is_write], lambda: method(**params))
        except exceptions.ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            said = error.response.get("Error", {})
            kind = AwsError if 400 <= status < 500 and status != 408 else UnansweredError
            raise kind(action, said.get("Code") or str(status), said.get("Message", ""), status) from None
        except exceptions.ParamValidationError as error:
            raise AwsError(action, "ValidationError", str(error), 400) from None
        except (
            exceptions.NoCredentialsError,
            exceptions.EndpointConnectionError,
            exceptions.ConnectTimeoutError,
        ) as error:
            raise AwsError(action, type(error).__name__, str(error)) from None
        except Exception as error:  # a reply that cannot be parsed raises none of the SDK's own kinds
            raise UnansweredError(action, type(error).__name__, str(error)) from None
        return reply

    def close(self) -> None:
        for threads in self._threads.values():
            threads.shutdown(wait=False, cancel_futures=True)

    def _open(self, service: str) -> None:
        from botocore.config import Config

        for is_write in (False, True) if service == "autoscaling" else (False,):
            if (service, is_write) not in self._clients:
                config = Config(connect_timeout=5, **(_WRITE_SETTINGS if is_write else _READ_SETTINGS))
                self._clients[service, is_write] = self._session.client(service, config=config)
