workspace:
  name: shop
  catalogs:
    - name: shop
      schemas: [raw, gold]
