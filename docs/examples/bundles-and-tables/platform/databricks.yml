bundle:
  name: sales-platform

variables:
  schema:
    description: The schema's name, as in stevin.yml

targets:
  dev:
    variables: {schema: sales_dev}
  prod:
    variables: {schema: sales}

resources:
  schemas:
    sales:
      catalog_name: main
      name: ${var.schema}
      comment: Orders, and what is derived from them
      grants:
        - {principal: account users, privileges: [USE_SCHEMA]}
