name: shop

targets:
  local:
    lakehouse: .lakehouse     # each table is a Delta folder below this one
    vars: {catalog: main}
  # prod:
  #   warehouse_id: 1234567890abcdef
  #   vars: {catalog: prod}
