name: shop

vars: {catalog: "${target}"}

targets:
  prod: {workspace: false, protected: true, vars: {catalog: main}}
  pr_*: {workspace: false}

steps:
  - name: tables
    uses: stevin
    with:
      target: lake
      vars: {catalog: "${var.catalog}"}
      destroy: true

  - name: announce
    uses: run
    targets: pr_*
    with:
      command: [echo, "The preview is in catalog ${var.catalog}."]
      destroy: [echo, "The preview in catalog ${var.catalog} is closed."]
