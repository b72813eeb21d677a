"""A CSV file as people save it reads like the clean one, or fails with the cause and the flag that settles it."""

import gzip

import pytest

from evalspark import InputError
from evalspark._pipeline.readers import read_input
from evalspark._pipeline.sections import InputConfig, Uses

USES = Uses(classes=("y",), numbers=("p",), groups=("city",))
CLEAN = [(1, 0.9, "Köln"), (0, 0.125, "Rome, GA"), (1, 1250.5, "Köln"), (0, None, "Oslo")]
PLAIN = 'y,p,city\n1,0.9,Köln\n0,0.125,"Rome, GA"\n1,1250.5,Köln\n0,,Oslo\n'


@pytest.fixture
def read(spark, tmp_path):
    def write_and_read(content, name="data.csv", uses=USES, **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_input(spark, InputConfig(path=str(tmp_path / name), **settings), uses)

    return write_and_read


def rows(read, *columns):
    return [tuple(row) for row in read.data.select(*columns or ("y", "p", "city")).collect()]


SAVED = {
    "german spreadsheet": "\ufeffScores, final;;\r\n;;\r\n Y ;P;City\r\n1;0,9;Köln\r\n\r\n0;0,125;Rome, GA\r\n"
    "1;1.250,5;Köln\r\n0;NA;Oslo\r\n;;\r\n",
    "tabs, padding, floats and a decomposed accent": "city\ty\tp\t\n Köln \t1.0\t9e-1\t\nRome, GA\t0.0\t.125\t\n"
    "Ko\u0308ln\t1.0\t1,250.5\t\n   \nOslo\t0.0\t\t",
    "quoted line breaks": '\ufeff"y","p","city","note"\r\n1,0.9,Köln,"a\r\n0,0.1,Bern,b"\r\n'
    '0,0.125,"Rome, GA","5"" disk"\r\n1,1250.5,Köln,\r\n0,,Oslo,\r\n',
}


@pytest.mark.parametrize("how", SAVED)
def test_untidy_file_reads_like_the_clean_one(read, how):
    found = read(SAVED[how])
    assert rows(found) == CLEAN
    assert dict(found.data.select("y", "p").dtypes) == {"y": "bigint", "p": "double"}
    assert found.malformed == 0


def test_gzip_with_pattern_characters_in_its_name(read):
    assert rows(read(gzip.compress(PLAIN.encode()), "run [1] {a} 5%.CSV.gz")) == CLEAN


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_other_encoding_is_named_not_guessed(read, encoding):
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read(PLAIN.encode(encoding))
    assert rows(read(PLAIN.encode(encoding), encoding=encoding)) == CLEAN


def test_other_encoding_is_noticed_late_in_the_file(read):
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read(("y,p,city\n" + "1,0.5,Oslo\n" * 300 + "0,0.5,Köln\n").encode("latin-1"))


def test_each_column_takes_the_type_that_keeps_its_values_apart(read):
    uses = Uses(classes=("y",), numbers=("p",), groups=("zip", "version", "region"), times=("at",))
    found = read(
        "y,p,zip,version,region,at,id,a`b.{c}\n"
        'TRUE,"[0.25, 0.75]",01234,1.10,EU,1/31/2026 12:05 AM,12345678901234567890,1\n'
        'False,"[1, 0]",1234,1.1,NA,2/1/2026 1:05:09 PM,12345678901234567891,2.5\n',
        uses=uses,
    )
    assert rows(found, "*") == [
        (True, [0.25, 0.75], "01234", "1.10", "EU", "2026-01-31 00:05:00", "12345678901234567890", 1.0),
        (False, [1.0, 0.0], "1234", "1.1", None, "2026-02-01 13:05:09", "12345678901234567891", 2.5),
    ]
    assert found.data.columns[-1] == "a`b.{c}"
    assert "'NA' in column 'region' as missing" in found.notes[0]


@pytest.mark.parametrize(
    ("content", "message", "setting", "expected"),
    [
        ("y,p,city\n1,1,01/02/2026\n", "--date-order", {"date_order": "dmy"}, [(1, 1, "2026-02-01")]),
        ("y;p;city\n1;1.234;a\n", "--decimal", {"decimal": ","}, [(1, 1234.0, "a")]),
        ("y,p,city\nYes,1,a\nyes,1,a\n", "--label-case", {"label_case": "lower"}, [("yes", 1, "a")] * 2),
        ("y,p,city\n1,1,NA\n1,1,\n", "--missing-value", {"missing_values": ""}, [(1, 1, "NA"), (1, 1, None)]),
    ],
)
def test_ambiguity_names_the_flag_that_settles_it(read, content, message, setting, expected):
    with pytest.raises(InputError, match=message):
        read(content)
    assert rows(read(content, **setting)) == expected


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("1,0.5\n1,0,5,Oslo\n", r"2 malformed rows: '1,0\.5' does not have 3 fields.*--on-malformed drop"),
        ("1,#DIV/0!,Oslo\n", r"1 malformed row: column 'p' holds '#DIV/0!'"),
        ("Total,1251.525,\n", "row of totals"),
        ('1,0.5,"Oslo\n1,0.5,Bern\n', "never closed"),
        ('1,0.5,"Oslo\n1,0.5,Bern\n1,0.5,"Oslo\n', "stray quote"),
        ('1,"0,5",Oslo\n', "one decimal mark"),
    ],
)
def test_malformed_rows_are_reported(read, extra, message):
    with pytest.raises(InputError, match=message):
        read(PLAIN + extra)


def test_dropped_rows_are_counted_whichever_columns_are_read(read):
    found = read(PLAIN + "1,0.5\n1,0,5,Oslo\n1,high,Oslo\nTotal,3,\n", on_malformed="drop")
    assert found.malformed == 4
    assert "Dropped 4 malformed rows" in found.notes[-1]
    assert rows(found, "y") == [(1,), (0,), (1,), (0,)]
    assert found.data.where("p > 0.5").count() == 2


def test_folder_written_by_spark(spark, tmp_path):
    written = [(1, 0.5, 'say "hi", twice', 1), (0, 0.25, "Oslo", 2)]
    frame = spark.createDataFrame(written, "y int, p double, city string, day int")
    frame.write.partitionBy("day").csv(str(tmp_path / "parts"), header=True)
    found = read_input(spark, InputConfig(path=str(tmp_path / "parts")), USES)
    assert sorted(rows(found, "*"), reverse=True) == written


def test_files_with_columns_in_another_order_are_refused(spark, tmp_path):
    (tmp_path / "a.csv").write_text("y,p\n1,0\n")
    (tmp_path / "b.csv").write_text("p,y\n1,0\n")
    with pytest.raises(InputError, match=r"b\.csv lacks the header"):
        read_input(spark, InputConfig(path=str(tmp_path), on_malformed="drop"), USES)


@pytest.mark.parametrize("content", ["", "\n \n"])
def test_empty_file(read, content):
    with pytest.raises(InputError, match="empty"):
        read(content)
