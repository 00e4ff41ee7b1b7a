"""As much of a Databricks workspace as signing in needs."""

from lely_kit.loopback import Loopback, Reply, route

TOKEN = "dummy-workspace-token"


class Workspace(Loopback):
    @property
    def env(self):
        return {
            "DATABRICKS_HOST": self.url,
            "DATABRICKS_TOKEN": TOKEN,
            "DATABRICKS_AUTH_TYPE": "pat",
        }

    @property
    def oauth_env(self):
        return {
            "DATABRICKS_HOST": self.url,
            "DATABRICKS_AUTH_TYPE": "oauth-m2m",
            "DATABRICKS_CLIENT_ID": "dummy-client",
            "DATABRICKS_CLIENT_SECRET": "dummy-client-secret",
        }

    @route("GET", "/api/2.0/preview/scim/v2/Me")
    def me(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply(401, {"message": "invalid access token"})
        return {"userName": "dev@example.com"}

    @route("GET", "/.well-known/databricks-config")
    def host_metadata(self, request):
        return {"oidc_endpoint": f"{self.url}/oidc"}

    @route("GET", "/oidc/.well-known/oauth-authorization-server")
    def oauth_metadata(self, request):
        return {
            "authorization_endpoint": f"{self.url}/oidc/v1/authorize",
            "token_endpoint": f"{self.url}/oidc/v1/token",
        }

    @route("POST", "/oidc/v1/token")
    def oauth_token(self, request):
        return {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}
