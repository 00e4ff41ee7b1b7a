table: ${schema}.daily_sales
comment: The sum of each day's orders
columns:
  - {name: day, type: date, nullable: false}
  - {name: amount, type: "decimal(28,2)"}
