"""Connections to S3's buckets: in the bucket's own region, and closed before the process ends."""

import atexit
import os
import re
import weakref
from collections.abc import Callable
from typing import NamedTuple

from pyarrow import fs

from dfpn_core.hashing import content_name

S3_ATTEMPTS = 5


class S3Access(NamedTuple):
    """What the usual AWS variables say. Keys are left to the SDK, which also knows roles."""

    endpoint: str | None
    region: str | None
    identity: str  # Changes with the keys, so that a connection is not reused under others.

    @classmethod
    def from_environment(cls) -> "S3Access":
        get = os.environ.get
        return cls(
            get("AWS_ENDPOINT_URL_S3") or get("AWS_ENDPOINT_URL"),
            get("AWS_REGION") or get("AWS_DEFAULT_REGION"),
            content_name(map(get, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"))),
        )


_connections: dict[tuple[str, S3Access], fs.S3FileSystem] = {}
atexit.register(_connections.clear)  # Registered after pyarrow's handler, so it runs before.


def connection_to(bucket: str) -> Callable[[], fs.S3FileSystem]:
    """A weak reference, to be called at each use and never kept.

    Under an IAM role, pyarrow's exit handler waits for ever for a connection that anything still
    holds, even a traceback (apache/arrow#50188).
    """
    key = bucket, (access := S3Access.from_environment())
    if key not in _connections:  # Of threads that race, one's connection stays.
        _connections.setdefault(key, _connect(access.endpoint, _region(bucket, access)))
    return weakref.ref(_connections[key])


def _region(bucket: str, access: S3Access) -> str:
    if access.endpoint:  # Given no region, the SDK would ask the cloud's metadata service for one.
        return access.region or "us-east-1"
    if not access.region:
        return str(fs.resolve_s3_region(bucket))
    # pyarrow follows no redirect. The user's region is asked first: a VPC may reach no other.
    try:
        _connect(None, access.region).get_file_info(bucket)
    except OSError as error:
        if elsewhere := re.search(r"the bucket is located in '([\w-]+)'", str(error)):
            return elsewhere[1]
        if "ACCESS_DENIED" not in str(error):  # A role for one prefix may not ask about the bucket.
            raise
    return access.region


def _connect(endpoint: str | None, region: str) -> fs.S3FileSystem:
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region,
        allow_delayed_open=True,
        background_writes=False,  # A failed upload in the background can crash the process.
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsStandardS3RetryStrategy(S3_ATTEMPTS),
    )
