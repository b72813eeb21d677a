"""What a store's client would be given. None is made here: tests/storage has those that are."""

import os

import pyarrow as pa
import pytest

from evalspark import InputError
from evalspark._io.files import cause_of, deltalake_options, locate
from evalspark._io.s3 import S3Access, access_to


def keys(prefix, name):
    return {f"{prefix}access.key": name, f"{prefix}secret.key": f"{name} secret"}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setattr("pyarrow.fs.resolve_s3_region", lambda bucket: "its-own-1")

    def write(core_site=(), defaults=(), **environment):
        site = (f"<property><name>{key}</name><value>{core_site[key]}</value></property>" for key in core_site)
        (tmp_path / "core-site.xml").write_text(f"<configuration>{''.join(site)}</configuration>")
        lines = (f"spark.hadoop.{key}  {defaults[key]} \r\n#spark.hadoop.{key}=old\n" for key in defaults)
        (tmp_path / "spark-defaults.conf").write_text("".join(lines))
        for name, value in environment.items():
            monkeypatch.setenv(name, value)

    return write


def test_keys_count_in_the_order_that_they_do_for_spark(configure):
    site = keys("fs.s3a.", "site") | keys("fs.s3a.bucket.own.", "bucket")
    configure(site)
    assert access_to("s3a", "any") == S3Access(None, "its-own-1", "site", "site secret", None)
    configure(site, AWS_ACCESS_KEY_ID="env", AWS_SECRET_ACCESS_KEY="env secret", AWS_SESSION_TOKEN="token")
    assert access_to("s3a", "any") == S3Access(None, "its-own-1", "env", "env secret", "token")
    configure(site, keys("fs.s3a.", "spark"))
    assert access_to("s3a", "any") == S3Access(None, "its-own-1", "spark", "spark secret", None)
    assert access_to("s3a", "own").access_key == "bucket"
    assert access_to("s3", "own").access_key == "env"
    assert "secret" not in repr(access_to("s3a", "own"))


@pytest.mark.parametrize(
    ("settings", "endpoint", "region"),
    [
        ({"endpoint": "s3.amazonaws.com"}, None, "its-own-1"),
        ({"endpoint": "s3.eu-west-2.amazonaws.com"}, "https://s3.eu-west-2.amazonaws.com", "eu-west-2"),
        ({"endpoint": "store:9000/", "connection.ssl.enabled": "false"}, "http://store:9000", "us-east-1"),
        ({"endpoint": "${env.STORE}", "endpoint.region": "attic"}, "http://store", "attic"),
    ],
)
def test_an_endpoint_is_read_as_hadoop_reads_it(configure, settings, endpoint, region):
    configure({f"fs.s3a.{name}": value for name, value in settings.items()}, STORE="http://store")
    found = access_to("s3a", "any")
    assert (found.endpoint, found.region) == (endpoint, region)


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_history_takes_a_plain_http_endpoint_under_either_scheme(configure, variable):
    assert deltalake_options("s3://any/history") == {}
    configure(**{variable: "http://store:9000"})
    expected = {"AWS_ENDPOINT_URL": "http://store:9000", "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
    assert deltalake_options("s3://any/history") == deltalake_options("s3a://any/history") == expected


def test_an_error_does_not_repeat_the_token():
    said = "403: <Error><Message>The token has expired.</Message><Token-0>IQoJb3Jp</Token-0></Error>"
    assert cause_of(OSError(said)) == "403: <Error><Message>The token has expired.</Message>"


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) >= 16, reason="This pyarrow would ask Azure.")
def test_an_old_pyarrow_names_the_version_that_azure_needs():
    with pytest.raises(InputError, match="pyarrow 16"):
        locate("abfss://container@account.dfs.core.windows.net/a.html")
