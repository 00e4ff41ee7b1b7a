"""A project whose lakehouse is a prefix on MinIO or Azurite."""

import json
import uuid

import obstore
import pyarrow as pa
import yaml
from deltalake import DeltaTable

from stevin_kit.sites import Site


class BucketSite(Site):
    """`server` is the environment that reaches the server, and is in `os.environ` too."""

    def __init__(self, root, server):
        scheme = "s3" if "AWS_ENDPOINT" in server else "az"
        self.url = f"{scheme}://lely/{uuid.uuid4().hex}"
        self.options = {name.lower(): value for name, value in server.items()}
        # Made now, so that it keeps to the server when a test puts a proxy in the environment.
        self.store = obstore.store.from_url(self.url)
        super().__init__(root)

    def configure(self, mode="additive", **settings):
        self.settings |= settings
        target = {"lakehouse": self.url, "vars": {"catalog": self.catalog}, "mode": mode}
        text = yaml.safe_dump({"targets": {"dev": target}, **self.settings})
        (self.root / "stevin.yml").write_text(text)

    def keys(self, prefix=None):
        return sorted(meta["path"] for meta in self.store.list(prefix).collect())

    def path(self, name="t"):
        """As the documented format of the catalog file says."""
        tables = {}
        if ".stevin/catalog.json" in self.keys(".stevin"):
            tables = json.loads(bytes(self.store.get(".stevin/catalog.json").bytes()))["tables"]
        return tables.get(self.full(name), {}).get("path", f"{self.catalog}/s/{name}")

    def delta(self, path):
        return DeltaTable(f"{self.url}/{path}", storage_options=self.options)

    def rows(self, name="t"):
        table = pa.table(self.delta(self.path(name)).scan())
        rows = [tuple(row.values()) for row in table.to_pylist()]
        return sorted(rows, key=lambda row: (row[0] is None, row[0]))
