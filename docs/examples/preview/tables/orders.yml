table: ${catalog}.sales.orders
columns:
  - {name: id, type: bigint}
  - {name: amount, type: "decimal(10,2)"}
