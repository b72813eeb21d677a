"""Tables that Spark's Delta connector wrote, read on every route."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import pytest

import evalspark as es
from evalspark._cli import main as cli
from evalspark._io.readers import open_locally, read_input
from evalspark._io.source import InputConfig
from tests.storage.tables import ROWS, as_sql, assert_is_of, create, evaluate

pytestmark = pytest.mark.storage


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my scores [1]"


def test_every_route_keeps_its_version_while_a_writer_commits(spark, folder, between_scans, capsys):
    name = create(spark, "delta", f"LOCATION '{folder}'")
    routes = [
        ("ArrowTable", [folder]),
        ("FilesTable", [folder, "--engine", "spark"]),
        ("DataFrameTable", [folder, "--option", "anOptionForSpark=1"]),
        ("DataFrameTable", ["--table", name]),
    ]
    for version, (route, flags) in enumerate(routes):
        scanned = between_scans(f"INSERT OVERWRITE {name} {as_sql(ROWS[10 * (version + 1) :])}")
        printed = evaluate(capsys, *flags)
        assert scanned == [route, route]
        assert printed["input"]["delta_version"] == version
        assert_is_of(printed, ROWS[10 * version :])

    for flags in ([folder], ["--table", name]):
        assert_is_of(evaluate(capsys, *flags, "--option", "versionAsOf=1"), ROWS[10:])


def test_a_version_that_is_missing_is_never_passed_over(spark):
    with pytest.raises(es.InputError, match=r"Cannot read.*99"):
        read_input(spark, InputConfig(table=create(spark, "delta"), options={"versionAsOf": "99"}))


def test_a_version_whose_files_are_gone_is_bad_input(spark, folder, capsys):
    name = create(spark, "delta", f"LOCATION '{folder}'")
    old_files = list(folder.glob("part-*.parquet"))
    spark.sql(f"INSERT OVERWRITE {name} {as_sql(ROWS[10:])}")
    for file in old_files:
        file.unlink()
    flags = f"--table {name} --option versionAsOf=0 --task binary --label y --score p"
    assert cli.run(["evaluate", *flags.split()]) == 2
    assert "vacuumed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("feature", "setting", "change", "rows", "score"),
    [
        ("deletionVectors", "'delta.enableDeletionVectors' = true", "DELETE FROM {} WHERE id < 9", ROWS[9:], "p"),
        ("columnMapping", "'delta.columnMapping.mode' = 'name'", "ALTER TABLE {} RENAME COLUMN p TO q", ROWS, "q"),
    ],
    ids=["deletion vectors", "column mapping"],
)
def test_files_that_are_not_the_rows_are_left_to_the_connector(
    spark, folder, capsys, feature, setting, change, rows, score
):
    name = create(spark, "delta", f"LOCATION '{folder}' TBLPROPERTIES ({setting})")
    spark.sql(change.format(name))
    [unchanged] = folder.rglob("part-*.parquet")

    by_path = evaluate(capsys, folder, score=score)
    assert_is_of(by_path, rows)
    assert feature in by_path["input"]["notes"][0]
    assert_is_of(evaluate(capsys, "--table", name, score=score), rows)
    with pytest.raises(es.InputError, match=f"{feature}.*Delta connector"):
        es.evaluate(folder, task="binary", label="y", score=score, engine="local")
    with pytest.raises(es.InputError, match="files of the Delta table"):
        es.evaluate(unchanged, task="binary", label="y", score=score)


def test_pyarrow_reads_the_connectors_types_partitions_and_checkpoints(spark, folder):
    at = dt.datetime(2026, 3, 1, 23, 0, 0, 123456, dt.timezone.utc)
    columns = "id int, price decimal(5, 2), at timestamp, v array<float>, city string, day date, hour timestamp"
    rows = [(1, Decimal("19.90"), at, [0.5], "São Tomé: 5%/+", at.date(), at), (2, *[None] * 6)]
    writer = spark.createDataFrame(rows, columns).coalesce(1).write.format("delta").partitionBy("city", "day", "hour")
    writer.option("delta.checkpointInterval", 1).save(str(folder))
    writer.mode("append").save(str(folder))
    assert list(folder.glob("_delta_log/*.checkpoint.parquet"))

    opened = open_locally(InputConfig(path=str(folder)))
    batches = [batch for part in opened.parts() for batch in part(opened.schema.names)]
    found = [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
    assert sorted(found, key=lambda row: row[0]) == [rows[0], rows[0], rows[1], rows[1]]


def test_a_view_of_a_delta_table_is_read_as_it_is(spark):
    spark.sql(f"CREATE TEMPORARY VIEW early AS SELECT * FROM {create(spark, 'delta')} WHERE id < 5")
    read = read_input(spark, InputConfig(table="early"))
    assert (read.version, read.notes) == (None, ())
    pd.testing.assert_frame_equal(pd.DataFrame(read.data.collect(), columns=ROWS.columns), ROWS[:5])
