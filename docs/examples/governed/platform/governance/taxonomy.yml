taxonomy:
  name: privacy
  categories:
    - id: personal
      label: Personal data
      handling: {masking: hidden}
      columns: [customers.born]
    - id: contact
      label: Contact details
      parent: personal
      handling: {masking: last_four}
      columns: ["*email*", "phone*"]
