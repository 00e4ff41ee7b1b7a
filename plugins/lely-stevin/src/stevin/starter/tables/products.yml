table: ${catalog}.shop.products
comment: What the shop sells
columns:
  - {name: product_id, type: bigint, nullable: false}
  - {name: title, type: string}
  - {name: price, type: "decimal(10,2)"}
constraints:
  - primary_key: [product_id]
seed:
  - {product_id: 10, title: Notebook, price: 4.50}
  - {product_id: 11, title: Desk lamp, price: 32.00}
