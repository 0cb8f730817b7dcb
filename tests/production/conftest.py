"""Engines to run on. Each takes named pandas tables and a query, and returns a frame."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest


def start_spark(master):
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.warehouse.dir": tempfile.mkdtemp(),
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


@pytest.fixture(scope="module")
def spark():
    session = start_spark("local[2]")
    yield session
    session.stop()


@pytest.fixture
def spark_cluster():
    """Two executor processes of one core each."""
    import pyspark

    os.environ |= {"SPARK_HOME": str(Path(pyspark.__file__).parent), "SPARK_SCALA_VERSION": "2.13"}
    session = start_spark("local-cluster[2,1,1024]")
    yield session
    session.stop()


@pytest.fixture(scope="module")
def postgres():
    """A connection to a server of its own, on a socket in a scratch folder."""
    import psycopg

    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    assert found[0], "PostgreSQL's initdb was not found. Install the server."
    tools = Path(found[0]).resolve().parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(tool, *arguments):
            command = [tools / tool, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", f"-k {folder} -h ''")
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def on_duckdb(_, tables, query):
    connection = duckdb.connect()
    for name, table in tables.items():
        connection.register(name, pa.table(table))
    return connection.sql(query).df()


def on_sqlite(_, tables, query):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, table in tables.items():
            table.to_sql(name, connection, index=False)
        return pd.read_sql(query, connection)


def on_postgres(request, tables, query):
    from psycopg import sql

    connection = request.getfixturevalue("postgres")
    kinds = {"b": "boolean", "i": "bigint", "f": "double precision", "O": "text"}
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        for name, table in tables.items():
            columns = sql.SQL(", ").join(
                sql.SQL("{} " + kinds[dtype.kind]).format(sql.Identifier(column))
                for column, dtype in table.dtypes.items()
            )
            cursor.execute(sql.SQL("CREATE TABLE {} ({})").format(sql.Identifier(name), columns))
            with cursor.copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(name))) as copy:
                for row in pa.table(table).to_pylist():
                    copy.write_row(row.values())
        cursor.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[c.name for c in cursor.description])


def on_spark(request, tables, query):
    session = request.getfixturevalue("spark")
    for name, table in tables.items():
        session.createDataFrame(pa.table(table)).createOrReplaceTempView(name)
    return session.sql(query).toArrow().to_pandas()


SERVICE = pytest.mark.service
ENGINES = {"duckdb": on_duckdb, "sqlite": on_sqlite, "postgres": on_postgres, "spark": on_spark}


@pytest.fixture(
    params=["duckdb", "sqlite", *(pytest.param(n, marks=SERVICE) for n in ("postgres", "spark"))]
)
def database(request):
    """A dialect's name, and the function that runs its queries."""
    return request.param, lambda tables, query: ENGINES[request.param](request, tables, query)
