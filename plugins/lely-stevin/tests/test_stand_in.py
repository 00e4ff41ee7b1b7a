"""The loopback warehouse must be able to disagree with stevin."""

import os
import sys


def test_the_stand_in_imports_nothing_from_stevin(project):
    program = """
import sys
sys.modules["stevin"] = None  # so that any import of it fails, a late one too
from stevin_kit.warehouse import Warehouse

warehouse = Warehouse()
warehouse.sql("CREATE SCHEMA main.s")
warehouse.sql("CREATE TABLE main.s.t (id INT)")
warehouse.sql("ALTER TABLE main.s.t ADD CONSTRAINT positive CHECK (id > 0)")
print(warehouse.sql("SELECT table_name FROM main.information_schema.tables"))
"""
    ran = project.run(sys.executable, "-c", program, env={"PYTHONPATH": os.pathsep.join(sys.path)})
    assert ran.out.strip() == "[{'table_name': 't'}]"
