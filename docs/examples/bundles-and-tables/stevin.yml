name: sales

# The same schemas as in platform/databricks.yml.
targets:
  dev: {vars: {schema: main.sales_dev}}
  prod: {vars: {schema: main.sales}}
