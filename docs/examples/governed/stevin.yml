name: shop

targets:
  local: {lakehouse: .lakehouse}
