table: ${catalog}.shop.customers
comment: People who have ordered
columns:
  - {name: customer_id, type: bigint, nullable: false}
  - {name: name, type: string}
  - {name: country, type: string, comment: ISO 3166 code}
constraints:
  - primary_key: [customer_id]
seed: customers.csv
