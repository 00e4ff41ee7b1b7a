table: shop.gold.customers
columns:
  - {name: customer_id, type: bigint, nullable: false}
  - {name: email, type: string}
  - {name: phone, type: string}
  - {name: born, type: date}
