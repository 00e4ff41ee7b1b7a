table: ${schema}.orders
comment: One row for each order
columns:
  - {name: order_id, type: bigint, nullable: false}
  - {name: ordered_on, type: date, nullable: false}
  - {name: amount, type: "decimal(18,2)"}
