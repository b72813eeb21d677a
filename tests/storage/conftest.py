"""The real connectors for Delta, Iceberg and S3, in the one SparkSession. `make test-storage` fetches their jars."""

import os
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

JARS = Path(__file__).parents[2] / ".tools" / "jars" / f"spark-{'.'.join(pyspark.__version__.split('.')[:2])}"


def has_iceberg():
    return any(JARS.glob("iceberg-*.jar"))


@pytest.fixture(scope="session")
def s3_log(tmp_path_factory):
    """The file that has a line for each request to the S3 server."""
    return tmp_path_factory.mktemp("s3") / "requests"


@pytest.fixture(scope="session")
def s3_endpoint(s3_log):
    """The address of an S3 server on loopback. The environment, which the JVM inherits, names it and dummy keys."""
    command = [sys.executable, Path(__file__).with_name("s3_server.py"), s3_log]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        server = subprocess.Popen(command, stdout=subprocess.PIPE)
        endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        yield endpoint
        server.kill()
        server.communicate()


@pytest.fixture(scope="session")
def spark_settings(s3_endpoint, tmp_path_factory):
    """Added to the settings of the `spark` fixture. Delta tables are in the default catalog, and Iceberg's in `ice`."""
    if not JARS.is_dir():
        pytest.fail(f"There are no jars in {JARS}. Run: make test-storage")
    settings = {
        # Local Spark has one JVM, and `spark.jars` would copy the large AWS SDK at every start.
        "spark.driver.extraClassPath": f"{JARS}/*",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        # Delta otherwise reads each version's log in 50 tasks.
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.hadoop.fs.s3a.endpoint": s3_endpoint,
        "spark.hadoop.fs.s3a.endpoint.region": "us-east-1",
        "spark.hadoop.fs.s3a.path.style.access": "true",
        # Spark copies the environment's keys into Hadoop's settings. This one bucket has its own.
        "spark.hadoop.fs.s3a.bucket.hadoop.access.key": "hadoop",
        "spark.hadoop.fs.s3a.bucket.hadoop.secret.key": "dummy",
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    if has_iceberg():
        settings["spark.sql.extensions"] += ",org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
        settings |= {
            "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.ice.type": "hadoop",
            "spark.sql.catalog.ice.warehouse": str(tmp_path_factory.mktemp("iceberg")),
        }
    return settings


@pytest.fixture
def between_scans(spark, monkeypatch):
    """`between_scans(statement)` has it run after the next scan, on any route. Gives a list of the routes that scan."""
    from evalspark._engine.table import Table

    waiting, routes = [], []

    def watched(real):
        def scan(table, *args, **kwargs):
            found = real(table, *args, **kwargs)
            routes.append(type(table).__name__)
            while waiting:
                spark.sql(waiting.pop())
            return found

        return scan

    monkeypatch.setattr(Table, "scan", watched(Table.scan))

    def schedule(statement):
        routes.clear()
        waiting.append(statement)
        return routes

    return schedule
