masking:
  builtins:
    - {id: hidden, strategy: redact, visible_to: [privacy-office]}
    - {id: last_four, strategy: partial, visible_to: [privacy-office, support]}
