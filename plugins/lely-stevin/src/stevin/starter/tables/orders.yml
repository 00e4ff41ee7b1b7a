table: ${catalog}.shop.orders
comment: One row for each order
columns:
  - {name: order_id, type: bigint, nullable: false}
  - {name: customer_id, type: bigint}
  - {name: product_id, type: bigint}
  - {name: qty, type: int}
  - {name: amount, type: "decimal(10,2)"}
  - {name: ordered_on, type: date}
  - name: address
    type:
      struct:
        - {name: street, type: string}
        - {name: city, type: string}
constraints:
  - primary_key: [order_id]
  - foreign_key:
      columns: [customer_id]
      references: ${catalog}.shop.customers
      referenced_columns: [customer_id]
  - foreign_key:
      columns: [product_id]
      references: ${catalog}.shop.products
      referenced_columns: [product_id]
seed: orders.csv
