"""The adapter to MLflow: its runs, and its registry of model folders."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from components.locks import exclusively
from components.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.files import atomically
from dfpn_core.hashing import content_name
from dfpn_core.models.folder import Curves, ModelFolder

CHAMPION = "champion"
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_MODEL_URI = re.compile(rf"models:/(?P<name>{_NAME})(@(?P<alias>[\w-]+)|/(?P<version>[0-9]+))")
_ARTIFACT = "model"


def require_valid_name(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise UserError(
            f"'{name}' cannot name a model. Give --name up to 100 letters, digits, dots, dashes "
            "and underscores, starting with a letter or digit."
        )


def key_part(text: str) -> str:
    """`text` in the few characters that MLflow allows in a key. Distinct texts stay distinct."""
    plain = re.sub(r"[^\w\- ]", "_", text)[:100]
    return plain if plain == text else f"{plain}-{content_name([text])[:6]}"


class Registry:
    def __init__(self) -> None:
        self._workspace = Workspace.from_environment()
        self._artifact_root = None
        self._uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        if not self._uri:
            self._workspace.mlflow.mkdir(exist_ok=True)
            self._uri = f"sqlite:///{quote(str(self._workspace.mlflow / 'mlflow.db'))}"
            self._artifact_root = self._workspace.mlflow / "artifacts"
        # The first client builds the database's tables.
        with exclusively(self._workspace.mlflow, "Waiting for another process to open MLflow."):
            try:
                registry_uri = os.environ.get("MLFLOW_REGISTRY_URI", self._uri)
                self._client = MlflowClient(self._uri, registry_uri)
            except MlflowException as error:
                raise UserError(
                    f"Cannot open MLflow: {error} Set MLFLOW_TRACKING_URI to http://HOST:PORT or "
                    "a database's URL, or unset it."
                ) from error

    def champion(self, name: str) -> ModelVersion | None:
        """None only if the registry says that there is none; any other failure is raised."""
        with _tolerating("RESOURCE_DOES_NOT_EXIST"):
            if version := self._client.get_registered_model(name).aliases.get(CHAMPION):
                return self._client.get_model_version(name, version)
        return None

    def resolve(self, uri: str) -> ModelVersion:
        if not (parts := _MODEL_URI.fullmatch(uri)):
            raise UserError(f"'{uri}' is not models:/NAME@ALIAS or models:/NAME/VERSION.")
        with _tolerating("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            if parts["alias"]:
                return self._client.get_model_version_by_alias(parts["name"], parts["alias"])
            return self._client.get_model_version(parts["name"], parts["version"])
        names = [model.name for model in self._client.search_registered_models()]
        raise UserError(
            f"The registry has no {uri} (its models: {', '.join(names) or 'none'}). `dfpn run` "
            "registers one; DFPN_HOME and MLFLOW_TRACKING_URI say which registry is meant."
        )

    def pull(self, version: ModelVersion) -> ModelFolder:
        """The version's model folder, downloaded once."""
        folder = self._workspace.cache / "models" / content_name([self._uri, version.source])
        with exclusively(folder, "Waiting for another process to fetch the model."):
            if not folder.exists():
                with atomically(folder) as draft:
                    source = f"{version.source}/"
                    download_artifacts(source, dst_path=str(draft), tracking_uri=self._uri)
                    if not ModelFolder(draft).is_whole():  # MLflow copies whatever is there.
                        raise UserError(
                            f"Cannot fetch version {version.version} of '{version.name}': files "
                            f"are missing at {source}. Restore them, or move the folder back."
                        )
        return ModelFolder(folder)

    def find(self, name: str, identity: str) -> ModelVersion | None:
        # Both are checked text: a valid name, and hex digits.
        found = self._client.search_model_versions(
            f"name = '{name}' AND tags.identity = '{identity}'"
        )
        return found[0] if found else None

    def add(
        self,
        name: str,
        model: ModelFolder,
        parameters: Mapping[str, object],
        curves: Curves,
        tags: dict[str, str],
    ) -> ModelVersion:
        """Log a run that holds the model folder, and make that the next version of `name`."""
        client = self._client
        run = client.create_run(self._experiment(name), run_name=model.card.recipe.name, tags=tags)
        run_id, now_ms = run.info.run_id, int(time.time() * 1000)
        client.log_batch(
            run_id,
            metrics=[
                Metric(key, value, now_ms, step)
                for key, curve in curves.items()
                for step, value in curve
            ],
            params=[Param(key, str(value)) for key, value in parameters.items()],
        )
        client.log_artifacts(run_id, str(model.path), _ARTIFACT)
        client.set_terminated(run_id)
        with _tolerating("RESOURCE_ALREADY_EXISTS"):
            client.create_registered_model(name)
        return client.create_model_version(
            name, f"{run.info.artifact_uri}/{_ARTIFACT}", run_id, tags=tags
        )

    def tag(self, name: str, version: int, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            self._client.set_model_version_tag(name, str(version), key, value)

    def crown(self, name: str, version: int) -> None:
        self._client.set_registered_model_alias(name, CHAMPION, str(version))

    def attach(self, run_id: str, file: Path) -> None:
        self._client.log_artifact(run_id, str(file))

    def _experiment(self, name: str) -> str:
        location = (self._artifact_root / name).as_uri() if self._artifact_root else None
        with _tolerating("RESOURCE_ALREADY_EXISTS"):
            self._client.create_experiment(name, location)
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise UserError(f"MLflow's experiment '{name}' is deleted. Restore it, or use --name.")
        return str(experiment.experiment_id)


@contextmanager
def _tolerating(*error_codes: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise
