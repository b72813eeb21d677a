"""The files, folders and tables that a job names, which its outputs must leave alone."""

import re
from collections.abc import Iterator, Mapping

from evalspark._config.loading import read_yaml, sections_in
from evalspark._core.section import Section
from evalspark._io.overwrite_guard import CatalogTable
from evalspark._io.source import InputConfig, JobInput

# SQL can read files directly, as in parquet.`/data/rows`.
_PATH_IN_SQL = re.compile(r"\b(?:parquet|csv|json|orc|avro|text|delta)`?\s*\.\s*`([^`]+)`", re.IGNORECASE)


def named_paths(job: Section, file: str | None) -> list[str | CatalogTable]:
    """The config file, and every input in it or in `job`. A flag may have replaced one that the file names."""
    written = read_yaml(file) if file else {}
    paths = [file, *_paths_in([written, job.model_dump()], [type(job)])]
    if isinstance(labels := written.get("labels"), Mapping):
        paths += _paths_in(labels.get("input"), [InputConfig])
    paths += [path for _, rows in job if isinstance(rows, JobInput) for path in rows.period.protected]
    return list(dict.fromkeys(filter(None, paths)))


def _paths_in(value: object, sections: list[type[Section]]) -> Iterator[str | CatalogTable]:
    """`sections` are the blocks that the value may be. They show which text is a path, whatever its key is called."""
    if isinstance(value, str):
        yield from [value] if InputConfig in sections else _PATH_IN_SQL.findall(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _paths_in(item, sections)
    elif isinstance(value, Mapping):
        if InputConfig in sections and isinstance(table := value.get("table"), str):
            yield CatalogTable(table)
        for key, item in value.items():
            fields = [section.model_fields[key] for section in sections if key in section.model_fields]
            inner = [section for field in fields for section in sections_in(field.annotation)]
            yield from _paths_in(item, sections if key == "path" else inner)
