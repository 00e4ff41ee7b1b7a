name: shop

targets:
  lake:
    lakehouse: .lakehouse     # in CI, a bucket's URL: a runner forgets its folders
    vars: {catalog: main}
