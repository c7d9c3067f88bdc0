"""Fills each new SQLite store from a ready one, since MLflow's migrations take seconds."""

import atexit
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path


@cache
def template():
    """Return a database that has MLflow's tables and no rows."""
    import sqlalchemy
    from mlflow.store.db import utils

    folder = Path(tempfile.mkdtemp(prefix="qagent-tests-"))
    atexit.register(shutil.rmtree, folder)
    engine = sqlalchemy.create_engine(f"sqlite:///{folder}/mlflow.db")
    utils.InitialBase.metadata.create_all(engine)
    utils._upgrade_db(engine)
    engine.dispose()
    return folder / "mlflow.db"


def use(patch, ready=None):
    """Make MLflow copy the tables in this process. `patch` is `setattr`, or a test's own."""
    from mlflow.store.db import utils

    def copy_tables(engine):
        with closing(sqlite3.connect(ready or template())) as source, closing(engine.raw_connection()) as new:
            source.backup(new.driver_connection)

    patch(utils, "_initialize_tables", copy_tables)
