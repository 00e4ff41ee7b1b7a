rbac:
  roles:
    - id: reader
      permissions:
        - {resource_type: schema, resource_pattern: "*.gold", privilege: SELECT}
    - id: engineer
      inherits: [reader]
      permissions:
        - {resource_type: schema, resource_pattern: "*.raw", privilege: CREATE TABLE}
        - {resource_type: table, resource_pattern: "gold.*", privilege: MODIFY}
  assignments:
    - {principal: analysts, roles: [reader], domains: [shop]}
    - {principal: engineers, roles: [engineer], domains: [shop]}
