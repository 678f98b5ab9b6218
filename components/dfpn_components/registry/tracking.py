"""MLflow's runs, and its registry of models."""

import functools
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from dfpn_components.events import Events
from dfpn_components.registry import embedded
from dfpn_components.registry.names import NAME, require_valid_name
from dfpn_components.storage.locks import exclusively
from dfpn_components.storage.workspace import Workspace
from dfpn_core.checksums import cached_folder
from dfpn_core.errors import DamagedError, ServiceError, UserError, full_disk, is_full_disk
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.location import Location
from dfpn_core.models.folder import FILES, Curves, ModelFolder
from dfpn_core.text import without_secrets

P = ParamSpec("P")
R = TypeVar("R")

CHAMPION = "champion"
_MODEL_URI = re.compile(rf"models:/(?P<name>{NAME})(@(?P<alias>[\w-]+)|/(?P<version>[0-9]+))")


def _explained(method: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(method)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            return method(*arguments, **options)
        except MlflowException as error:
            if is_full_disk(error):
                raise full_disk("MLflow's database") from None
            reason = without_secrets(error.message).rstrip(".")
            raise ServiceError(
                f"Cannot use MLflow: {reason}. Check that MLFLOW_TRACKING_URI is http://HOST:PORT "
                "or a database's URL, and that it is up."
            ) from None

    return call


class Run(NamedTuple):
    client: MlflowClient
    workspace: Workspace
    id: str

    @_explained
    def log(self, parameters: Mapping[str, object], curves: Curves) -> None:
        now_ms = int(time.time() * 1000)
        self.client.log_batch(
            self.id,
            metrics=[
                Metric(key, value, now_ms, step)
                for key, curve in curves.items()
                for step, value in curve
            ],
            params=[Param(key, str(value)) for key, value in parameters.items()],
        )

    @_explained
    def attach(self, *files: Location) -> None:
        for file in files:
            self.client.log_artifact(self.id, str(self.workspace.fetch(file)))

    @_explained
    def attach_folder(self, folder: Path) -> None:
        self.client.log_artifacts(self.id, str(folder))


class Registry:
    @_explained
    def __init__(self, workspace: Workspace, events: Events) -> None:
        self.workspace = workspace
        database = self.workspace.mlflow / "mlflow.db"
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or embedded.uri_of(database)
        self._is_embedded = embedded.names_database(self.uri, database)
        # The first client of a database builds its tables.
        with exclusively(workspace.mlflow, events, "Waiting for another process to open MLflow."):
            if self._is_embedded:
                embedded.prepare(database)
            self._client = MlflowClient(self.uri, os.environ.get("MLFLOW_REGISTRY_URI", self.uri))

    @_explained
    def model(self, name: str) -> RegisteredModel | None:
        """None only if the registry says that there is none; any other failure is raised."""
        with _tolerating("RESOURCE_DOES_NOT_EXIST"):
            return self._client.get_registered_model(name)
        return None

    @_explained
    def server_version(self) -> str | None:
        """None for a database that is used directly."""
        if not self.uri.startswith("http"):
            return None
        return str(http_request(get_default_host_creds(self.uri), "/version", "GET").text)

    @_explained
    def names(self) -> list[str]:
        return [model.name for model in _all_pages(self._client.search_registered_models)]

    @_explained
    def versions(self, name: str, identity: str | None = None) -> list[ModelVersion]:
        require_valid_name(name)  # An identity is hex digits, so neither can break out.
        wanted = f"name = '{name}'" + (f" AND tags.identity = '{identity}'" if identity else "")
        found = _all_pages(functools.partial(self._client.search_model_versions, wanted))
        return sorted(found, key=lambda version: int(version.version))

    def find(self, name: str, identity: str) -> ModelVersion | None:
        return next(iter(self.versions(name, identity)), None)

    def version(self, name: str, number: int) -> ModelVersion:
        return self.resolve(f"models:/{name}/{number}")

    @_explained
    def resolve(self, uri: str) -> ModelVersion:
        if not (parts := _MODEL_URI.fullmatch(uri)):
            raise UserError(f"'{uri}' is not models:/NAME@ALIAS or models:/NAME/VERSION.")
        with _tolerating("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            if parts["alias"]:
                return self._client.get_model_version_by_alias(parts["name"], parts["alias"])
            return self._client.get_model_version(parts["name"], parts["version"])
        raise UserError(
            f"The registry has no {uri} (its models: {', '.join(self.names()) or 'none'}). `dfpn "
            "run` registers one; DFPN_HOME and MLFLOW_TRACKING_URI say which registry is meant."
        )

    def metrics(self, version: ModelVersion) -> dict[str, float]:
        """Its run's last values."""
        with _tolerating("RESOURCE_DOES_NOT_EXIST"):
            return dict(self._client.get_run(str(version.run_id)).data.metrics)
        return {}

    @_explained
    def pull(self, version: ModelVersion) -> ModelFolder:
        """The version's plain model folder, downloaded once and again if it comes to harm."""

        def fill(draft: Path) -> None:
            for name in FILES:
                self.download(version, f"model/{name}", draft)
            try:
                _require_registered_weights(ModelFolder(draft).verified(), version)
            except DamagedError as error:
                raise damaged_artifact(version, f"model/{Path(error.file).name}") from None

        key = content_name([self.uri, version.source])
        return ModelFolder(cached_folder(self.workspace.cache.folder / "models" / key, fill))

    def download(self, version: ModelVersion, artifact: str, folder: Path) -> Path:
        """`artifact` is a path among those of the version's run."""
        source = _address_of(version, artifact)
        try:
            return Path(download_artifacts(source, dst_path=str(folder), tracking_uri=self.uri))
        except (MlflowException, OSError) as error:
            raise UserError(
                f"Cannot fetch version {version.version} of '{version.name}': {source} is missing "
                "or out of reach. Restore it, or check the server and its storage."
            ) from error

    @contextmanager
    def run(
        self, experiment: str, title: str, identity: str = "", parent: Run | None = None
    ) -> Iterator[Run]:
        run = self._start(experiment, title, parent)
        yield run
        self._finish(run, identity)

    def run_of(self, run_id: str) -> Run:
        return Run(self._client, self.workspace, run_id)

    @_explained
    def has_run(self, experiment: str, identity: str) -> bool:
        return bool(
            self._client.search_runs([self.experiment(experiment)], f"tags.identity = '{identity}'")
        )

    @_explained
    def add(self, name: str, run: Run, tags: dict[str, str]) -> ModelVersion:
        """Make the run's artifact `model` the next version of `name`."""
        with _tolerating("RESOURCE_ALREADY_EXISTS"):
            self._client.create_registered_model(name)
        source = f"{self._client.get_run(run.id).info.artifact_uri}/model"
        return self._client.create_model_version(name, source, run.id, tags=tags)

    @_explained
    def tag(self, name: str, version: int, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            self._client.set_model_version_tag(name, str(version), key, value)

    @_explained
    def tag_model(self, name: str, key: str, value: str) -> None:
        self._client.set_registered_model_tag(name, key, value)

    @_explained
    def move_alias(self, name: str, version: int) -> None:
        self._client.set_registered_model_alias(name, CHAMPION, str(version))

    @_explained
    def experiment(self, name: str) -> str:
        require_valid_name(name)
        if (experiment := self._client.get_experiment_by_name(name)) is None:
            folder = self.workspace.mlflow / "artifacts" / name
            with _tolerating("RESOURCE_ALREADY_EXISTS"):
                self._client.create_experiment(name, folder.as_uri() if self._is_embedded else None)
            experiment = self._client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise UserError(f"MLflow's experiment '{name}' is deleted. Restore it, or use --name.")
        return str(experiment.experiment_id)

    @_explained
    def _start(self, experiment: str, title: str, parent: Run | None) -> Run:
        tags = {"mlflow.parentRunId": parent.id} if parent else {}
        started = self._client.create_run(self.experiment(experiment), run_name=title, tags=tags)
        return self.run_of(started.info.run_id)

    @_explained
    def _finish(self, run: Run, identity: str) -> None:
        if identity:  # Only a whole run can be found by it.
            self._client.set_tag(run.id, "identity", identity)
        self._client.set_terminated(run.id)


def damaged_artifact(version: ModelVersion, artifact: str) -> DamagedError:
    return DamagedError(
        unquote(_address_of(version, artifact)).removeprefix("file://"),
        f"It belongs to version {version.version} of '{version.name}'. Restore it, or use another "
        "version: `dfpn models promote` makes one champion.",
    )


def _address_of(version: ModelVersion, artifact: str) -> str:
    return f"{str(version.source).removesuffix('/model')}/{artifact}"


def _require_registered_weights(model: ModelFolder, version: ModelVersion) -> None:
    """Before format 4, weights had no seal, but a version's identity followed from them."""
    if model.card.format < 4 and "identity" in version.tags:
        identity = content_name([model.card.run_key, file_hash(model.weights_file)])
        if identity != version.tags["identity"]:
            raise DamagedError(model.weights_file, remedy="")


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search()
    yield from page
    while page.token:
        yield from (page := search(page_token=page.token))


@contextmanager
def _tolerating(*error_codes: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise
