bundle:
  name: sales-jobs

variables:
  orders:
    description: The table to read
  daily_sales:
    description: The table to fill

targets:
  dev:
    mode: development
  prod: {}

resources:
  jobs:
    daily_sales:
      name: Daily sales
      trigger:
        periodic: {interval: 1, unit: DAYS}
      parameters:
        - {name: orders, default: "${var.orders}"}
        - {name: daily_sales, default: "${var.daily_sales}"}
        - {name: days, default: "3"}
      tasks:
        - task_key: sum
          notebook_task: {notebook_path: daily_sales.sql}
