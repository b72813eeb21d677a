"""Delta tables whose logs are written by hand, to stand for those of other writers."""

import json
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq


def write_log(folder, kind, values, name="k"):
    """A table with one partition column. `values` has each subfolder's value in the log. Its one row has y=0, 1..."""
    types = {"y": "long", "p": "double", name: kind}
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in types.items()]
    table = {
        "id": "a",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [name],
        "configuration": {},
    }
    actions = [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": table}]
    for row, (subfolder, value) in enumerate(values.items()):
        file = folder / subfolder / "a.parquet"
        file.parent.mkdir(parents=True)
        pq.write_table(pa.table({"y": [row], "p": [0.5]}), file)
        added = {"path": quote(f"{subfolder}/a.parquet", "/="), "partitionValues": {name: value}}
        actions.append({"add": added | {"size": file.stat().st_size, "modificationTime": 1, "dataChange": True}})
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
    return folder
