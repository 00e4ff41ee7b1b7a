"""Runs a peer against the stand-in: `PEER_PYTHON peer.py PACKAGE URL WORKSPACE_ID FOLDER`."""

import importlib
import os
import re
import sys
import time

package, url, workspace_id, folder = sys.argv[1:]


def only_loopback(event, args):
    if event == "socket.getaddrinfo" and args[0] != "127.0.0.1":
        raise PermissionError(f"{args[0]} is not the stand-in")
    if event == "socket.connect" and args[1][0] != "127.0.0.1":
        raise PermissionError(f"{args[1]} is not the stand-in")


class DummyCredential:
    def get_token(self, *scopes, **options):
        from azure.core.credentials import AccessToken

        return AccessToken(os.environ["FABRIC_TOKEN"], int(time.time()) + 3600)


sys.addaudithook(only_loopback)
peer = importlib.import_module(package)
for name, module in list(sys.modules.items()):
    for constant, value in list(vars(module).items()) if name.startswith(package) else ():
        if constant.endswith(("_API", "_ROOT_URL", "TOKEN_TEMPLATE")) and isinstance(value, str):
            setattr(module, constant, re.sub("^https://[^/]+", url, value))

if package == "fabric_cicd":
    peer.publish_all_items(
        peer.FabricWorkspace(
            workspace_id=workspace_id,
            repository_directory=folder,
            environment="PPE",
            token_credential=DummyCredential(),
        )
    )
else:
    os.environ |= dict.fromkeys(("FAB_CLIENT_ID", "FAB_CLIENT_SECRET", "FAB_TENANT_ID"), "dummy")
    peer.set_auth_provider("env")
    print(peer.reconcile_items(workspace_id, folder, start_path=folder).describe())
