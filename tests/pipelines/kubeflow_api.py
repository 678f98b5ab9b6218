"""A stand-in for the Kubeflow Pipelines server, which checks each request against its schema."""

import json
import re
import uuid
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import jsonschema

TOKEN, NAMESPACE, PAGE = "token", "fleet", 2
_CREATED = "2027-01-01T00:00:00Z"
KINDS = {"experiments": "experiment", "runs": "run", "recurringruns": "recurring_run"}


def closed(schema):
    """The real server refuses fields that it does not know."""
    if not isinstance(schema, dict):
        return schema
    shut = (
        {"additionalProperties": False}
        if "properties" in schema and schema.get("type") == "object"
        else {}
    )
    return shut | {key: closed(value) for key, value in schema.items()}


def add_runs(kubeflow, schedule, *states):
    for number, state in enumerate(states):
        kubeflow.stored["run"][number] = {
            "run_id": f"r{number}",
            "recurring_run_id": schedule,
            "state": state,
            "created_at": f"{date(2027, 1, 1) + timedelta(number)}T02:00:00Z",
        }


def handler_for(schema_file):
    api = closed(json.loads(schema_file.read_text()))

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                status, answer = self.answer(
                    url.path, dict(parse_qsl(url.query)), json.loads(body or "null")
                )
            except (AssertionError, jsonschema.ValidationError, StopIteration) as error:
                self.server.invalid.append(f"{self.command} {self.path}: {error!r}")
                status, answer = 400, {"message": "invalid"}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

        def answer(self, path, query, body):
            operation = next(
                methods[self.command.lower()]
                for template, methods in api["paths"].items()
                if re.fullmatch(re.sub(r"\{\w+\}", "[^/:]+", template), path)
                and self.command.lower() in methods
            )
            parameters = operation.get("parameters", [])
            assert query.keys() <= {one["name"] for one in parameters if one["in"] == "query"}
            for one in (one for one in parameters if one["in"] == "body"):
                jsonschema.validate(
                    body,
                    one["schema"] | {"definitions": api["definitions"]},
                    jsonschema.Draft4Validator,
                )

            collection, _, rest = path.removeprefix("/apis/v2beta1/").partition("/")
            if collection == "healthz":
                return 200, {"multi_user": True}
            if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                return 401, {"message": "User identity is empty"}
            if self.server.refusal and self.command == "POST" and collection != "experiments":
                return 500, {"message": self.server.refusal}
            return 200, self.act(KINDS[collection], *rest.partition(":")[::2], query, body)

        def act(self, kind, identity, verb, query, body):
            items = self.server.stored[kind]
            if verb:
                items[identity]["status"] = f"{verb.upper()}D"
            elif self.command == "DELETE":
                del items[identity]
                if query.get("propagation_policy") != "ORPHAN":  # Kubernetes collects its runs.
                    runs = self.server.stored["run"]
                    for run in [
                        k for k, v in runs.items() if v.get("recurring_run_id") == identity
                    ]:
                        del runs[run]
            elif self.command == "POST":
                assert (
                    body.get("namespace") == NAMESPACE
                    or body["experiment_id"] in self.server.stored["experiment"]
                )
                identity = uuid.uuid4().hex
                items[identity] = body | {f"{kind}_id": identity, "created_at": _CREATED}
                return items[identity]
            else:
                assert query["namespace"] == NAMESPACE
                first = int(query.get("page_token") or 0)
                more = {"next_page_token": str(first + PAGE)} if first + PAGE < len(items) else {}
                field = "recurringRuns" if kind == "recurring_run" else f"{kind}s"
                return {
                    field: list(items.values())[first : first + PAGE],
                    "total_size": len(items),
                } | more
            return {}

    return Handler
