"""Where datasets, runs and the registry are kept, as the environment says."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from dfpn_core.errors import UserError

_DEFAULT_CACHE_GB = "10"


@dataclass(frozen=True)
class Workspace:
    home: Path
    storage: Path
    cache_limit_bytes: int

    @classmethod
    def from_environment(cls) -> "Workspace":
        home = _folder("DFPN_HOME", ".dfpn")
        try:
            gigabytes = float(os.environ.get("DFPN_CACHE_GB") or _DEFAULT_CACHE_GB)
        except ValueError:
            gigabytes = math.nan
        if not 0 <= gigabytes < math.inf:
            raise UserError("DFPN_CACHE_GB must be a number of gigabytes, such as 10 or 0.")
        return cls(home, _folder("DFPN_STORAGE", str(home)), int(gigabytes * 1e9))

    @property
    def datasets(self) -> Path:
        return self.storage / "datasets"

    @property
    def runs(self) -> Path:
        return self.storage / "runs"

    @property
    def reports(self) -> Path:
        return self.storage / "reports"

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def logs(self) -> Path:
        return self.home / "logs"

    @property
    def mlflow(self) -> Path:
        return self.home / "mlflow"


def _folder(variable: str, default: str) -> Path:
    value = os.environ.get(variable) or default
    if "://" in value:
        raise UserError(f"{variable} must be a folder; this release cannot store at a URL.")
    folder = Path(value).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot use {folder}: {error.strerror}. Set {variable} to a folder you can write to."
        ) from error
    return folder
