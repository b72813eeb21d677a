"""One table of time, key and class columns, as each library writes them.

`PLAIN` has one column of each kind, in the plainest type that holds it. A library's column `<kind>_<type>` holds the
same values as the plain column `<kind>`, so whatever takes one must give the same answer for the other.
"""

import datetime
import uuid
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TIMES = ("day", "instant", "clock", "iso")
KEYS = ("id", "name", "uuid", "token")
CLASSES = ("grade", "colour", "flag")
ZONE = "Europe/Berlin"
# The clocks go back in that zone on the second day.
DAYS = [datetime.date(2026, 10, 24) + datetime.timedelta(days=each) for each in range(4)]


def _plain():
    """Each of 30 users has a row on each of four days, at 23:30 in UTC, which in ZONE is the day after."""
    random, (day, user) = np.random.default_rng(0), np.divmod(np.arange(120), 30)
    clock = [datetime.datetime.combine(DAYS[each], datetime.time(23, 30)) for each in day]
    uuids = [uuid.uuid5(uuid.NAMESPACE_OID, str(each)) for each in user]
    columns = {
        "day": [DAYS[each] for each in day],
        "iso": [str(DAYS[each]) for each in day],
        "instant": pa.array(clock, pa.timestamp("us", "UTC")),
        "clock": pa.array(clock, pa.timestamp("us")),
        "id": user * 7,
        "name": [f"{each:03d}" if each % 2 else f"Zoë {each}" for each in user],
        "uuid": pa.array([each.bytes for each in uuids], pa.binary(16)),
        "token": [str(each) for each in uuids],
    }
    for kind, values in {"grade": [1, 2, 10], "colour": ["red", "green", "blue"], "flag": [False, True]}.items():
        columns[kind], columns[f"guessed {kind}"] = random.choice(values, (2, 120)).tolist()
    p, q, chance = random.random((3, 120))
    order = random.permutation(120)
    return pa.table(
        {**columns, "user": user, "step": day, "date": columns["iso"], "y": (chance < p) * 1, "p": p, "q": q}
    ).take(order)


PLAIN = _plain()
# What every library's table has beside its typed columns.
OTHERS = [name for name in PLAIN.column_names if name not in TIMES + KEYS + CLASSES]


def kind_of(column):
    return column.split("_")[0]


def _from_pandas():
    plain = PLAIN.to_pandas()
    return plain[OTHERS].assign(
        day_objects=plain["day"],
        day_category=plain["day"].astype("category"),
        iso_period=pd.to_datetime(plain["day"]).dt.to_period("D"),
        instant_zoned=plain["instant"].astype("datetime64[ns, UTC]").dt.tz_convert(ZONE),
        clock_ns=plain["clock"].astype("datetime64[ns]"),
        id_nullable=plain["id"].astype("Int32"),
        id_category=pd.Categorical(plain["id"], sorted({*plain["id"], 1}, reverse=True)),
        name_string=plain["name"].astype("string"),
        name_category=plain["name"].astype("category"),
        uuid_objects=[uuid.UUID(bytes=each) for each in plain["uuid"]],
        grade_float=plain["grade"].astype(float),
        grade_category=plain["grade"].astype("category"),
        colour_ordered=pd.Categorical(plain["colour"], ["red", "unused", "green", "blue"], ordered=True),
        flag_nullable=plain["flag"].astype("boolean"),
    )


def _write_pandas(frame, path):
    # Older versions of pyarrow cannot write a uuid.UUID.
    frame.drop(columns="uuid_objects").to_parquet(path)


def _from_polars():
    pl = pytest.importorskip("polars")
    return pl.from_arrow(PLAIN).select(
        *OTHERS,
        day_date=pl.col("day"),
        instant_zoned=pl.col("instant").dt.cast_time_unit("ms").dt.convert_time_zone(ZONE),
        id_unsigned=pl.col("id").cast(pl.UInt32),
        name_categorical=pl.col("name").cast(pl.Categorical),
        grade_small=pl.col("grade").cast(pl.UInt8),
        colour_enum=pl.col("colour").cast(pl.Enum(["red", "unused", "green", "blue"])),
        colour_string=pl.col("colour"),
    )


def _from_arrow():
    columns = {
        "day_64": PLAIN["day"].cast(pa.date64()),
        "instant_offset": PLAIN["instant"].cast(pa.timestamp("s", "+05:30")),
        "clock_coded": PLAIN["clock"].dictionary_encode(),
        "name_large": PLAIN["name"].cast(pa.large_string()),
        "grade_decimal": pa.array(map(Decimal, PLAIN["grade"].to_pylist()), pa.decimal128(5, 2)),
    }
    if hasattr(pa, "decimal32"):
        colours = PLAIN["colour"].combine_chunks().dictionary_encode()
        columns |= {
            "name_view": PLAIN["name"].cast(pa.string_view()),
            "uuid_extension": PLAIN["uuid"].cast(pa.uuid()),
            "colour_views": pa.DictionaryArray.from_arrays(colours.indices, colours.dictionary.cast(pa.string_view())),
            "flag_byte": pa.bool8().wrap_array(PLAIN["flag"].cast(pa.int8())),
        }
    table = pa.table({**{name: PLAIN[name] for name in OTHERS}, **columns})
    return pa.concat_tables([table[:50], table[50:]])


def _write_arrow(table, path):
    # pyarrow cannot write a dictionary of views.
    pq.write_table(table.select([name for name in table.column_names if name != "colour_views"]), path)


def _from_duckdb():
    connection = pytest.importorskip("duckdb").connect()
    connection.register("plain", PLAIN)
    others = ", ".join(f'"{name}"' for name in OTHERS)
    return connection.sql(
        f"""SELECT {others}, day AS day_date, instant AS instant_zoned, clock::TIMESTAMP_S AS clock_seconds,
        id::SMALLINT AS id_small, token::UUID AS uuid_native, grade::HUGEINT AS grade_huge,
        colour::ENUM('red', 'green', 'blue') AS colour_enum FROM plain"""
    )


def _duckdb_in_memory(rows):
    """DuckDB hands a UUID to Arrow as text."""
    table = pa.table(rows)
    return table.rename_columns([name.replace("uuid_", "token_") for name in table.column_names])


def from_spark(spark):
    """Spark's own types. Its timestamps go to Parquet as INT96, which has no zone."""
    from evalspark._io.spark.frames import from_arrow

    return from_arrow(PLAIN, spark).selectExpr(
        *(f"`{name}`" for name in OTHERS),
        "day AS day_date",
        "instant AS instant_timestamp",
        "clock AS clock_ntz",
        "INT(id) AS id_int",
        "uuid AS uuid_binary",
        "CAST(grade AS DECIMAL(4, 1)) AS grade_decimal",
        "colour AS colour_string",
    )


# For each library: its table, that table in memory as evalspark takes it, and how it is written to Parquet.
_LIBRARIES = {
    "pandas": (_from_pandas, lambda frame: frame, _write_pandas),
    "polars": (_from_polars, lambda frame: frame, lambda frame, path: frame.write_parquet(path)),
    "arrow": (_from_arrow, lambda table: table, _write_arrow),
    "duckdb": (_from_duckdb, _duckdb_in_memory, lambda rows, path: rows.write_parquet(path)),
}
SOURCES = [f"{library} {place}" for library in _LIBRARIES for place in ("memory", "parquet")]


@cache
def written(source, folder):
    """A frame, or the path of a file in the folder, and the names of its typed columns."""
    library, place = source.split()
    make, in_memory, write = _LIBRARIES[library]
    if place == "memory":
        data = in_memory(make())
        names = getattr(data, "column_names", None) or list(data.columns)
    else:
        write(make(), data := str(folder / f"{library}.parquet"))
        names = pq.read_schema(data).names
    return data, [name for name in names if name not in OTHERS]
