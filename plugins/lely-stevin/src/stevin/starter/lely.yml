targets:
  local: {workspace: false}   # never signs in to Databricks

steps:
  - name: tables
    uses: stevin
    with: {config: stevin.yml}

  - name: index
    uses: ./steps.py:TableIndex
    with:
      path: out/tables.txt
      tables: ${steps.tables.names}
