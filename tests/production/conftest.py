"""Engines to run on. Each takes named pandas tables and a query, and returns a frame."""

import getpass
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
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
        # A short run does not repay Java's best compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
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
                connection.autocommit = True
                connection.execute(
                    "CREATE COLLATION nocase "
                    "(provider = icu, locale = 'und-u-ks-level1', deterministic = false); "
                    "CREATE DOMAIN wide AS numeric(38, 9)"
                )
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(scope="module")
def mariadb():
    """A connection to a server of its own, on a socket in a scratch folder."""
    import pymysql

    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    assert program, "MariaDB's mariadbd was not found. Install the server."
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        command = [program, "--no-defaults", f"--datadir={folder}", f"--socket={socket}"]
        command += ["--skip-networking", "--skip-grant-tables", f"--user={getpass.getuser()}"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                while not socket.exists():
                    assert server.poll() is None, "MariaDB did not start."
                    time.sleep(0.1)
                with pymysql.connect(unix_socket=str(socket), autocommit=True) as connection:
                    connection.query("CREATE DATABASE tests CHARACTER SET utf8mb4")
                    connection.select_db("tests")
                    yield connection
            finally:
                server.kill()


def on_duckdb(_, tables, query, types):
    connection = duckdb.connect()
    for name, table in tables.items():
        connection.sql(create(name, table, types))
        connection.from_arrow(arrow(table, types)).insert_into(name)
    return connection.sql(query).df()


def on_sqlite(_, tables, query, types):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, table in tables.items():
            connection.execute(create(name, table, types))
            marks = ", ".join("?" * table.shape[1])
            connection.executemany(f"INSERT INTO {name} VALUES ({marks})", rows(table, types))
        return fetched(connection.execute(query))


def on_postgres(request, tables, query, types):
    connection = request.getfixturevalue("postgres")
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        for name, table in tables.items():
            cursor.execute(create(name, table, types))
            with cursor.copy(f"COPY {name} FROM STDIN") as copy:
                for row in rows(table, types):
                    copy.write_row(row)
        return fetched(cursor.execute(query))


def on_mariadb(request, tables, query, types):
    with request.getfixturevalue("mariadb").cursor() as cursor:
        cursor.execute("SET sql_mode = 'ANSI_QUOTES'")
        for name, table in tables.items():
            cursor.execute(create(name, table, types).replace("CREATE", "CREATE OR REPLACE", 1))
            marks = ", ".join(["%s"] * table.shape[1])
            cursor.executemany(f"INSERT INTO {name} VALUES ({marks})", rows(table, types))
        cursor.execute("SET sql_mode = DEFAULT")
        cursor.execute(query)
        return fetched(cursor)


def on_spark(request, tables, query, types):
    session = request.getfixturevalue("spark")
    for name, table in tables.items():
        frame = session.createDataFrame(arrow(table, types)).coalesce(1)
        typed = {c: frame[c].cast(kind) for c, kind in types.items() if c in table}
        frame.withColumns(typed).createOrReplaceTempView(name)
    return session.sql(query).toArrow().to_pandas()


def create(name, table, types):
    kinds = {"b": "boolean", "i": "bigint", "f": "double precision", "O": "text"}
    columns = (
        '"' + column.replace('"', '""') + '" ' + types.get(column, kinds[dtype.kind])
        for column, dtype in table.dtypes.items()
    )
    return f"CREATE TABLE {name} ({', '.join(columns)})"


def arrow(table, types):
    """Columns with a declared type go in as text, which the database casts."""
    declared = [column for column in types if column in table]
    return pa.table(table.astype(dict.fromkeys(declared, "str")))


def rows(table, types):
    return [tuple(row.values()) for row in arrow(table, types).to_pylist()]


def fetched(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


SERVICE = pytest.mark.service
SERVERS = {"postgres": on_postgres, "mariadb": on_mariadb, "spark": on_spark}
ENGINES = {"duckdb": on_duckdb, "sqlite": on_sqlite, **SERVERS}


@pytest.fixture(params=["duckdb", "sqlite", *(pytest.param(n, marks=SERVICE) for n in SERVERS)])
def database(request):
    """A dialect's name, and the function that runs its queries. ``types`` are SQL's, by column."""

    def run(tables, query, types=None):
        return ENGINES[request.param](request, tables, query, types or {})

    return request.param, run
