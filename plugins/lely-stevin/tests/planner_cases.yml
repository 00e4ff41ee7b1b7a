# Each step is its operation's id, its risk, and the codes of its reasons.
shared:
  - &id {name: id, type: int}
  - &masked {name: email, type: string, mask: main.s.hide}
  - &hide
    function: main.s.hide
    parameters: [{name: v, type: string}]
    returns: string
    body: main.s.stars(v)
  - &stars {<<: *hide, function: main.s.stars, body: "'***'"}
  - &people {table: main.s.t, columns: [*id, *masked]}

cases:
  - name: a decimal with more digits before and after the point widens
    live: [{table: main.s.t, columns: [{name: v, type: "decimal(10,2)"}]}]
    specs: [{table: main.s.t, columns: [{name: v, type: "decimal(12,4)"}]}]
    steps:
      - [SetProperties:delta.enabletypewidening, feature, table-feature]
      - [SetType:v, meta, metadata]
    sql:
      - ALTER TABLE `main`.`s`.`t` SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')
      - ALTER TABLE `main`.`s`.`t` ALTER COLUMN `v` TYPE decimal(12,4)

  - name: a decimal with fewer digits before the point is rewritten
    live: [{table: main.s.t, columns: [{name: v, type: "decimal(10,2)"}]}]
    specs: [{table: main.s.t, columns: [{name: v, type: "decimal(10,4)"}]}]
    steps: [[Rewrite:v, rewrite, writes-rows]]

  - name: a drop needs column mapping
    live: [{table: main.s.t, columns: [*id, {name: v, type: int}]}]
    specs: [{table: main.s.t, columns: [*id]}]
    steps:
      - [SetProperties:delta.columnmapping.mode, feature, table-feature]
      - [DropColumns:v, destructive, drops-column]

  - name: a drop in a rewrite is still a drop
    live: [{table: main.s.t, columns: [*id, {name: v, type: int}]}]
    specs: [{table: main.s.t, columns: [{name: id, type: string}]}]
    steps: [[Rewrite:id, destructive, drops-column, writes-rows]]

  - name: a first mask is harmless
    live: [{table: main.s.t, columns: [*id, {name: email, type: string}]}]
    specs: [*people]
    steps: [[SetMask:email, meta, metadata]]

  - name: a mask is swapped
    live: [*people]
    specs: [{table: main.s.t, columns: [*id, {<<: *masked, mask: main.s.show}]}]
    steps: [[SetMask:email, destructive, replaces-protection]]

  - name: a mask is removed
    live: [*people]
    specs: [{table: main.s.t, columns: [*id, {<<: *masked, mask: null}]}]
    steps: [[SetMask:email, destructive, removes-protection]]

  - name: a row filter reads another column
    live: [{<<: *people, row_filter: {function: main.s.mine, columns: [email]}}]
    specs: [{<<: *people, row_filter: {function: main.s.mine, columns: [id]}}]
    steps: [["SetRowFilter:", destructive, replaces-protection]]

  - name: the function behind a mask is edited
    live: [*people, *hide, *stars]
    specs: [*people, {<<: *hide, body: v}, *stars]
    steps: [["Redefine:", destructive, edits-protection]]

  - name: a function that a mask's function calls is edited
    live: [*people, *hide, *stars]
    specs: [*people, *hide, {<<: *stars, body: v}]
    steps: [["Redefine:", destructive, edits-protection]]

  - name: only the comment of a mask's function is edited
    live: [*people, *hide, *stars]
    specs: [*people, {<<: *hide, comment: Hides}, *stars]
    steps: [["Redefine:", meta, metadata]]

  - name: a function that no mask uses is edited
    live: [*stars]
    specs: [{<<: *stars, body: v}]
    steps: [["Redefine:", meta, metadata]]

  - name: a masked column is copied into an open one
    live: [*people]
    specs: [{table: main.s.t, columns: [*id, *masked, {name: copy, type: string, using: lower(email)}]}]
    steps:
      - [AddColumns:copy, meta, metadata]
      - [Backfill:copy, destructive, copies-masked, writes-rows]

  - name: a masked column is copied into one with the same mask
    live: [*people]
    specs: [{table: main.s.t, columns: [*id, *masked, {<<: *masked, name: copy, using: email}]}]
    steps:
      - [AddColumns:copy, meta, metadata]
      - [Backfill:copy, rewrite, writes-rows]

  - name: a migration copies a masked column
    live: [*people]
    specs: [{<<: *people, migrations: [{id: m, set: {id: length(email)}}]}]
    steps: [[Migrate:m, destructive, copies-masked, writes-rows]]
