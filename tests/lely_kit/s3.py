"""MinIO, a real S3-compatible server, on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
import requests

from lely_kit.projects import wait_until

USER, PASSWORD = "dummy-user", "dummy-password"


@contextmanager
def minio(folder):
    """Yields the environment that reaches it. It has one bucket, `lely`."""
    if not shutil.which("minio"):
        pytest.skip("needs minio on PATH")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder / "data" / "lely").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "HOME": str(folder)}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = ["minio", "server", "--quiet", "--address", address, folder / "data"]

    def is_ready():
        try:
            return requests.get(f"http://{address}/minio/health/cluster", timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(is_ready)
            yield {
                "AWS_ENDPOINT": f"http://{address}",
                "AWS_ALLOW_HTTP": "true",
                "AWS_REGION": "us-east-1",
                "AWS_ACCESS_KEY_ID": USER,
                "AWS_SECRET_ACCESS_KEY": PASSWORD,
            }
        finally:
            server.kill()
