"""Operations as SQL. `spark` writes every operation, and `databricks` overrides what differs."""
