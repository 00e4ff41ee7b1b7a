"""Azurite, Microsoft's emulator of Azure Storage, on loopback."""

import base64
import hmac
import shutil
import socket
import subprocess
from contextlib import contextmanager
from email.utils import formatdate

import pytest
import requests

from lely_kit.projects import wait_until

ACCOUNT, KEY = "dummyaccount", base64.b64encode(b"dummy-key").decode()


@contextmanager
def azurite(folder):
    """Yields the environment that reaches it. It has one container, `lely`."""
    if not (program := shutil.which("azurite-blob")):
        pytest.skip("needs azurite-blob on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"
    command = [shutil.which("node"), program, "--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent", "--inMemoryPersistence"]
    env = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}

    def has_container():
        try:
            return _create_container(endpoint).status_code == 201
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command, env=env, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(has_container)
            yield {
                "AZURE_STORAGE_ENDPOINT": endpoint,
                "AZURE_ALLOW_HTTP": "true",
                "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
                "AZURE_STORAGE_ACCOUNT_KEY": KEY,
            }
        finally:
            server.kill()


def _create_container(endpoint):
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
    lines += [f"/{ACCOUNT}/{ACCOUNT}/lely", "restype:container"]
    signature = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
    headers["Authorization"] = f"SharedKey {ACCOUNT}:{base64.b64encode(signature).decode()}"
    return requests.put(f"{endpoint}/lely?restype=container", headers=headers, timeout=60)
