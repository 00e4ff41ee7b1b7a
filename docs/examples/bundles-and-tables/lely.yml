targets:
  dev: {}
  prod: {protected: true}

steps:
  - name: platform
    uses: bundle
    with: {path: platform}

  - name: tables
    uses: stevin

  - name: jobs
    uses: bundle
    with:
      path: jobs
      vars:
        orders: ${steps.tables.tables.orders}
        daily_sales: ${steps.tables.tables.daily_sales}

  - name: backfill
    uses: bundle.run
    with: {bundle: jobs, resource: jobs.daily_sales, args: [--days=365]}
