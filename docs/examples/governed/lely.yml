targets:
  local: {workspace: false}   # never signs in to Databricks

steps:
  - {name: tables, uses: stevin}
  - {name: access, uses: govern, with: {path: platform, tables: tables}}
