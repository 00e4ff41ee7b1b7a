"""A project that uses the whole language, in the words that every release of it knows."""

SPECS = {
    "_schema.yml": """
        schema: ${catalog}.s
        comment: Sales
        tags: {domain: sales}
        grants: [{principal: analysts, privileges: [use_schema]}]
        """,
    "hide.yml": """
        function: ${catalog}.s.hide
        parameters: [{name: v, type: string}]
        returns: string
        body: CASE WHEN is_account_group_member('hr') THEN v ELSE '***' END
        comment: Hides a text
        grants: [{principal: analysts, privileges: [execute]}]
        """,
    "visible.sql": """
        CREATE OR REPLACE FUNCTION ${catalog}.s.visible(region STRING) RETURNS BOOLEAN
        RETURN region <> 'secret';
        """,
    "people.yml": """
        table: ${catalog}.s.people
        comment: It's "everyone" \\ at last
        owner: Data@Example.com
        tags: {tier: gold}
        cluster_by: [region]
        properties: {team: crm, delta.enableChangeDataFeed: "true"}
        columns:
          - {name: id, type: bigint, nullable: false, identity: by_default}
          - {name: email, type: string, mask: "${catalog}.s.hide", tags: {pii: email}}
          - {name: region, type: "varchar(10)", default: "'eu'", comment: Where}
          - name: home
            type:
              struct:
                - {name: street, type: string, comment: With number}
                - {name: visits, type: "array<struct<at:timestamp_ntz,n:int>>"}
        constraints: [{primary_key: [id]}]
        row_filter: {function: "${catalog}.s.visible", columns: [region]}
        grants:
          - {principal: analysts, privileges: [select]}
          - {principal: engineers, privileges: [select, modify]}
        """,
    "orders.sql": """
        CREATE TABLE ${catalog}.s.orders (
          id BIGINT NOT NULL,
          person BIGINT COMMENT 'Who',
          amount DECIMAL(10, 2),
          doubled DECIMAL(12, 2) GENERATED ALWAYS AS (amount * 2),
          attributes MAP<STRING, INT>,
          day DATE,
          CONSTRAINT orders_pk PRIMARY KEY (id),
          CONSTRAINT orders_person_fk FOREIGN KEY (person) REFERENCES ${catalog}.s.people (id),
          CONSTRAINT positive CHECK (amount > 0)
        ) PARTITIONED BY (day) COMMENT 'Orders' TBLPROPERTIES ('team' = 'shop');
        ALTER TABLE ${catalog}.s.orders SET TAGS ('tier' = 'silver');
        GRANT SELECT ON TABLE ${catalog}.s.orders TO `analysts`;
        """,
    "codes.yml": """
        table: ${catalog}.s.codes
        columns:
          - {name: code, type: string, nullable: false}
          - {name: active, type: boolean}
          - {name: valid from, type: date}
        seed:
          - {code: a, active: "true", valid from: "2020-01-01"}
          - {code: "it's", active: "0"}
        """,
    "big.yml": """
        view: ${catalog}.s.big
        query: SELECT id, amount, 'a b' AS label FROM ${catalog}.s.orders WHERE amount > 100
        comment: Large orders
        tags: {tier: bronze}
        grants: [{principal: analysts, privileges: [select]}]
        """,
    "files.yml": """
        volume: ${catalog}.s.files
        comment: Uploads
        tags: {kind: raw}
        grants: [{principal: engineers, privileges: [read volume]}]
        """,
}


def write_everything(site):
    for file, text in SPECS.items():
        site.write(file, text)


def edit(site, file, old, new):
    path = site.root / "tables" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
