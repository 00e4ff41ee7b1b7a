"""What goes with a resource when it is deleted or recreated."""

from lely_bundle.documents import Resource

_LOSSES = {
    type_: loss
    for types, loss in {
        "catalogs": "every schema, table and volume in it, with all their data",
        "schemas": "every table and volume in it, with all their data, whoever made them",
        "volumes": "the files in it, if it is a managed volume",
        "pipelines": (
            "its streaming tables and materialized views, with their data, "
            "unless it was deployed with cascade_on_destroy: false"
        ),
        "database_instances postgres_projects postgres_branches postgres_databases": (
            "all data stored in it"
        ),
        "synced_database_tables postgres_synced_tables": "the synced copy of the data",
        "vector_search_indexes": "its vectors",
        "dashboards": "its id and URL, and any edits made in the workspace",
        "genie_spaces": "its id and URL, and its conversations",
        "models registered_models": "every version of the model",
        "experiments": "its runs",
        "secret_scopes": "the secrets in it",
        "secrets": "the secret's value",
        "external_locations": "access to the data under its path",
        "jobs job_runs": "its id and run history, but no stored data",
        "alerts apps clusters database_catalogs instance_pools model_serving_endpoints "
        "postgres_catalogs postgres_endpoints postgres_roles quality_monitors sql_warehouses "
        "vector_search_endpoints": "its id and history, but no stored data",
    }.items()
    for type_ in types.split()
}


def loss_lines(resource: Resource) -> list[str]:
    loss = _LOSSES.get(resource.type, "whatever data it holds; lely does not know this type")
    lines = [f"loses {loss}"]
    if (resource.fields.get("lifecycle") or {}).get("prevent_destroy"):
        lines.append("it has lifecycle.prevent_destroy, so the CLI will refuse")
    return lines
