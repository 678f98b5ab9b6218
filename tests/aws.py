"""AWS on loopback. MinIO is S3 in one region; a mock is STS and the other regions' redirects.

Commands get mounts of their own, in which AWS's names lead here and no other name resolves.
"""

import shlex
import ssl
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import boto3

from tests.network import private_network
from tests.servers import Server, answers, running, tool

BUCKET, BUCKETS_REGION, OWN_REGION, TOKEN = "fleet", "eu-west-1", "us-east-2", "web-identity"
_S3, _MOCK = "127.0.0.2", "127.0.0.3"  # MinIO also takes its port on 127.0.0.1.
_DOMAIN = f"s3.{BUCKETS_REGION}.amazonaws.com"
_HOSTS = {
    _S3: [_DOMAIN, f"{BUCKET}.{_DOMAIN}"],
    _MOCK: [
        f"{service}{region}.amazonaws.com"
        for service in ("sts", "s3", f"{BUCKET}.s3")
        for region in ("", ".us-east-1", f".{OWN_REGION}")
    ]
    + [f"sts.{BUCKETS_REGION}.amazonaws.com"],
}
_ROOT = {"aws_access_key_id": "tester", "aws_secret_access_key": "made-up-secret"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def respond(self):
        request = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode("latin-1")
        if not self.headers["Host"].startswith("sts."):
            status, body = 301, "<Error><Code>PermanentRedirect</Code></Error>"
        elif f"WebIdentityToken={TOKEN}" in request:
            status, body = 200, self.server.role
        else:
            status, body = 403, "<ErrorResponse><Error><Code>Denied</Code></Error></ErrorResponse>"
        self.send_response(status)
        self.send_header("x-amz-bucket-region", BUCKETS_REGION)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body.encode())

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond  # noqa: N815

    def log_message(self, *_):
        pass


def _role(sts):
    """STS's answer, with temporary keys that MinIO has issued and will check."""
    arn = "arn:aws:sts::111122223333:assumed-role/dfpn/pod"
    keys = sts.assume_role(RoleArn=arn, RoleSessionName="pod")["Credentials"]
    keys["Expiration"] = f"{keys['Expiration']:%Y-%m-%dT%H:%M:%SZ}"
    action = "AssumeRoleWithWebIdentity"
    return (
        f"<{action}Response><{action}Result><AssumedRoleUser><Arn>{arn}</Arn></AssumedRoleUser>"
        f"<Credentials>{''.join(f'<{k}>{v}</{k}>' for k, v in keys.items())}</Credentials>"
        f"</{action}Result></{action}Response>"
    )


def _certify(folder):
    names = [f"DNS:{name}" for names in _HOSTS.values() for name in names] + [f"IP:{_S3}"]
    request = "req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt -subj /CN=aws"
    for command in f"{request} -addext subjectAltName={','.join(names)}", "rehash .":
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "ca-certificates.crt").symlink_to("public.crt")
    return folder / "public.crt", folder / "private.key"


@contextmanager
def aws(folder):
    """Yields a `client` for the bucket, and the `prefix` and `environment` for a command."""
    (certificates := folder / "certs").mkdir()
    (folder / "s3" / BUCKET).mkdir(parents=True)
    certificate, key = _certify(certificates)
    hosts = "".join(f"{address} {' '.join(names)}\n" for address, names in _HOSTS.items())
    files = {"hosts": f"127.0.0.1 localhost\n{hosts}", "nsswitch.conf": "hosts: files\n"}
    for name, text in (files | {"token": TOKEN}).items():
        (folder / name).write_text(text)
    mounts = {folder / name: f"/etc/{name}" for name in files} | {certificates: "/etc/ssl/certs"}
    script = "".join(f"mount --bind {shlex.quote(str(a))} {b}; " for a, b in mounts.items())
    settings = {
        "MINIO_ROOT_USER": _ROOT["aws_access_key_id"],
        "MINIO_ROOT_PASSWORD": _ROOT["aws_secret_access_key"],
        "MINIO_DOMAIN": _DOMAIN,
        "MINIO_SITE_REGION": BUCKETS_REGION,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    where = {"endpoint_url": f"https://{_S3}", "verify": str(certificate)}
    client, sts = (boto3.client(kind, BUCKETS_REGION, **where, **_ROOT) for kind in ("s3", "sts"))
    minio = tool("minio"), "server", folder / "s3", f"--address={_S3}:443", "--certs-dir"
    health = f"https://{_S3}/minio/health/cluster"
    with (
        private_network(),
        Server([*minio, certificates], lambda: answers(health, certificate), settings),
        ThreadingHTTPServer((_MOCK, 443), _Handler) as mock,
    ):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        mock.socket = tls.wrap_socket(mock.socket, server_side=True, do_handshake_on_connect=False)
        mock.role = _role(sts)
        with running(mock):
            yield SimpleNamespace(
                client=client,
                prefix=("unshare", "--mount", "sh", "-ec", f'{script}exec "$@"', "aws"),
                environment={
                    "AWS_REGION": OWN_REGION,
                    "AWS_ROLE_ARN": "arn:aws:iam::111122223333:role/dfpn",
                    "AWS_WEB_IDENTITY_TOKEN_FILE": str(folder / "token"),
                    "AWS_CA_BUNDLE": str(certificate),
                },
            )
