"""Small files at a local path or a cloud URI."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from evalspark._core.errors import InputError
from evalspark._core.signals import uninterrupted
from evalspark._io import s3
from evalspark._io.paths import URI, mounted, without_settings

_FROM_ENVIRONMENT = "pyarrow and deltalake take credentials for this store from the environment, and not from Hadoop."
_AZURE = f"Azure needs pyarrow 16 or later. {_FROM_ENVIRONMENT}"
_S3A = (
    "Check the bucket and your rights to it. Keys are taken from spark.hadoop.fs.s3a.access.key and secret.key, from "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or from core-site.xml. Those in a credential store or set on "
    "hadoopConfiguration() reach only Spark."
)
_REMEDIES = {
    "s3": "Check the bucket, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. To use Hadoop's settings, write s3a://.",
    "s3a": _S3A,
    "s3n": _S3A,
    "gs": _FROM_ENVIRONMENT,
    "abfs": _AZURE,
    "abfss": _AZURE,
    "hdfs": "Check your rights there. pyarrow needs libhdfs, with HADOOP_HOME and CLASSPATH set.",
    "dbfs": "Of DBFS, only /Volumes/... can be used, and only on Databricks.",
}


def locate(path: str | os.PathLike[str]) -> tuple[fs.FileSystem, str]:
    """The file system that holds `path`, and the path inside it."""
    text = mounted(os.fspath(path))
    if not (uri := URI.match(text)):
        return fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text))
    try:
        if uri["scheme"] in s3.SCHEMES and uri["host"] and text == without_settings(text):
            system = s3.file_system(s3.access_to(uri["scheme"], uri["host"]))
            return system, uri["host"] + unquote(uri["path"]).rstrip("/")
        system, inside = fs.FileSystem.from_uri(re.sub("^s3[an]:", "s3:", text))
    except (pa.ArrowException, OSError) as error:
        advice = remedy_for(text, "Use a local path, or a URI that pyarrow.fs supports.")
        raise InputError(f"Cannot open {text}: {cause_of(error)}. {advice}") from None
    return system, inside


def deltalake_options(path: str) -> dict[str, str]:
    """The storage options to give the deltalake package. May raise OSError."""
    uri = URI.match(path)
    if uri and uri["scheme"] in s3.HADOOP_SCHEMES and uri["host"]:
        return s3.access_to(uri["scheme"], uri["host"]).for_deltalake()
    return {}


def common_name(folder: str) -> str:
    """An absolute path or a URI that both pyarrow and, after `with_scheme`, Spark take for this folder."""
    system, inside = locate(folder)
    if system.type_name == "local":
        return inside
    if "%" in folder or "?" in folder:
        raise InputError(f"Spark and pyarrow read % and ? in {folder} differently. Choose a name without them.")
    return folder.rstrip("/")


def is_object_store(system: fs.FileSystem) -> bool:
    """These have no folders to make and may be unable to rename, but a file that is put there appears whole."""
    return system.type_name in ("s3", "gcs", "abfs")


def exists(path: str) -> bool:
    system, inside = locate(path)
    with failure_explained("look for", path):
        return bool(system.get_file_info(inside).type != fs.FileType.NotFound)


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write a file that appears whole or not at all, and make its folder. Text is written as UTF-8."""
    system, target = locate(path)
    write = put if is_object_store(system) else _write_and_rename
    # An upload that Ctrl-C cut short would still be completed, as its stream is closed.
    with failure_explained("write", os.fspath(path)), uninterrupted():
        write(system, target, content.encode() if isinstance(content, str) else content)


def put(system: fs.FileSystem, target: str, content: bytes) -> None:
    with system.open_output_stream(target, compression=None) as stream:
        stream.write(content)


def make_folder(system: fs.FileSystem, folder: str) -> None:
    if not is_object_store(system):
        system.create_dir(folder or "/")


def _write_and_rename(system: fs.FileSystem, target: str, content: bytes) -> None:
    folder, _, name = target.rpartition("/")
    partial = f"{folder}/.{name}.{uuid.uuid4().hex}.tmp"
    try:
        make_folder(system, folder)
        put(system, partial, content)
        system.move(partial, target)
    except BaseException:
        with suppress(OSError):
            system.delete_file(partial)
        raise


@contextmanager
def failure_explained(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        advice = remedy_for(path, "Choose a place in a writable folder.")
        raise InputError(f"Cannot {action} {path}: {cause_of(error)}. {advice}") from None


def remedy_for(path: str, otherwise: str) -> str:
    """What may be missing, if a store refused."""
    return _REMEDIES.get(path.partition(":")[0], otherwise)


def cause_of(error: Exception) -> str:
    """A store's error on one line, without colours. After its message, S3 may quote the request and its token."""
    said = re.sub(r"\x1b\[\d+m|(?<=</Message>).*", "", str(error), flags=re.DOTALL)
    return " ".join(said.split())[:400].rstrip(".")
