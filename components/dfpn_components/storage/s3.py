"""What pyarrow's S3 lacks: listings with ETags, and writes that only the first writer wins."""

import functools
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dfpn_core.buckets import S3_ATTEMPTS, S3Access
from dfpn_core.data.listing import File, Listing, is_visible
from dfpn_core.location import S3_SCHEME, Location, unreachable


@dataclass(frozen=True)
class Prefix:
    origin: str
    is_remote = True

    def read(self, member: str) -> bytes:
        return (Location(self.origin) / member).read_bytes()


def list_prefix(location: Location) -> Listing:
    volume = Prefix(str(location))
    with _reached(location) as (client, bucket, key):
        prefix = f"{key}/".lstrip("/")
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        items = (
            (item["Key"].removeprefix(prefix), item)
            for page in pages
            for item in page.get("Contents", ())
        )
        files = [
            File.at(name, item["Size"], item["ETag"], volume, name)
            for name, item in items
            if is_visible(name)
        ]
    return Listing.of(str(location), location.name, files)


def put_if_absent(location: Location, content: str) -> bool:
    """Write the file unless it exists, and say whether this call did. `content` must be unique."""
    if not location.is_remote:
        draft = location.parent / f".draft-{uuid.uuid4().hex}"
        draft.write(content)
        try:
            os.link(str(draft), str(location))
        except FileExistsError:
            return False
        finally:
            Path(str(draft)).unlink()
        return True
    with _reached(location) as (client, bucket, key):
        try:
            client.put_object(Bucket=bucket, Key=key, Body=content.encode(), IfNoneMatch="*")
        except client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (409, 412):
                raise
            # A retry after a lost answer meets this call's own write.
            return location.is_file() and location.read_bytes() == content.encode()
    return True


@contextmanager
def _reached(location: Location) -> Iterator[tuple[Any, str, str]]:
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = str(location).removeprefix(S3_SCHEME).partition("/")
    try:
        yield _client(S3Access.from_environment()), bucket, key
    except (BotoCoreError, ClientError) as error:
        raise unreachable(location, error) from error


@functools.cache
def _client(access: S3Access) -> Any:
    import boto3  # Work on a folder does not wait for it.
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard", "total_max_attempts": S3_ATTEMPTS}, connect_timeout=10
    )
    return boto3.Session().client(
        "s3", endpoint_url=access.endpoint, region_name=access.region, config=config
    )
