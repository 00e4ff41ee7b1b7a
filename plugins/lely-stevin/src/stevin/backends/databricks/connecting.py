"""From a target to its workspace and warehouse."""

from collections.abc import Mapping

from lely.databricks import Connection, same_host, sign_in
from lely.errors import LelyError, Refused
from stevin.backends.databricks.backend import DatabricksBackend
from stevin.specs.project import Target


def open_warehouse(
    target: Target, connection: Connection | None, env: Mapping[str, str], parallel: int
) -> DatabricksBackend:
    if not target.resolved:
        problem = f"the bundle's names for '{target.name}' may be others in the workspace"
        raise LelyError(problem, suggestion="Get the target from `project.resolve`.")
    warehouse_id = target.warehouse_id or env.get("DATABRICKS_WAREHOUSE_ID")
    if not (warehouse_id or target.warehouse_name):
        raise LelyError(
            f"target '{target.name}' has neither a warehouse nor a lakehouse",
            suggestion="Give it `warehouse_id`, `lakehouse` or `spark`, or set "
            "DATABRICKS_WAREHOUSE_ID.",
        )
    host = None if target.profile else target.host
    if host and env.get("DATABRICKS_TOKEN"):
        env = {"DATABRICKS_HOST": host, **env}
    connection = connection or sign_in(env, target.profile, only=host)
    if connection is None:
        hint = "Name a profile, or set DATABRICKS_HOST and its credentials."
        raise LelyError("there are no Databricks credentials", suggestion=hint, code="sign-in")
    if host and not same_host(host, connection.host):
        problem = f"the bundle's target is on {host}, and this run reaches {connection.host}"
        raise Refused(problem, code="wrong-host")
    warehouse_id = warehouse_id or _warehouse_called(target.warehouse_name, connection)
    return DatabricksBackend(connection, warehouse_id, target.history_schema, parallel)


def _warehouse_called(name: str | None, connection: Connection) -> str:
    listed = connection.http.get("/api/2.0/sql/warehouses").get("warehouses") or ()
    ids = [str(warehouse["id"]) for warehouse in listed if warehouse.get("name") == name]
    if len(ids) != 1:
        raise LelyError(f"the bundle looks up the warehouse '{name}', and there are {len(ids)}")
    return ids[0]
