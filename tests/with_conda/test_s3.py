"""The AWS CLI and botocore under exec, against a real MinIO, which checks every signature."""

import random
import sys
from contextlib import closing

import pytest
from conda_servers import Minio

from support.common import table
from support.programs import shell


@pytest.fixture(scope="module")
def minio():
    with closing(Minio()) as minio:
        yield minio


@pytest.fixture
def aws(warden, minio):
    warden.set_up(table("[network]", ca_file=minio.ca_file), aws_access_key_id=minio.key_id, aws_secret_access_key=minio.secret_key)
    warden.run("preset", "scaffold", "s3", "--base-url", f"{minio.url}/bucket"), warden.run("approval", "s3", "auto", "--confirm-auto")
    warden.env.update(AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1")
    yield lambda arguments, **options: shell(warden, f"aws --endpoint-url {minio.url} s3 {arguments}", "--only-presets", **options)
    assert warden.files_holding(minio.secret_key) == []


def test_cp_and_sync_both_ways(warden, aws):
    files = {"large.bin": random.Random(3).randbytes(20 << 20), "a b+c/é (1).txt": b"text\n", "empty": b"", "form.json": b'{"_method": "x"}'}
    for name, contents in files.items():
        (warden.home / "up" / name).parent.mkdir(parents=True, exist_ok=True)
        (warden.home / "up" / name).write_bytes(contents)
    aws("sync up s3://bucket/synced"), aws("sync s3://bucket/synced down")
    assert {name: (warden.home / "down" / name).read_bytes() for name in files} == files
    aws("cp - s3://bucket/piped", input="from a pipe")
    assert aws("cp s3://bucket/piped -").stdout == "from a pipe"


def test_what_the_template_leaves_out_is_refused(warden, aws):
    aws("cp - s3://bucket/kept", input="kept")
    for arguments in ["rm s3://bucket/kept", "ls s3://other", "cp s3://bucket/kept s3://bucket/copy"]:
        assert aws(arguments, code=None).returncode != 0 and warden.decisions()[-1] == "refused"
    assert aws("cp s3://bucket/kept -").stdout == "kept"


def test_the_server_really_checks_the_signature(warden, aws):
    warden.run("secret", "add", "wrong", input="not-the-secret-key-0123456789")
    warden.run("preset", "set", "s3", "auth.secret_access_key", "wrong")
    assert "SignatureDoesNotMatch" in aws("ls s3://bucket", code=None).stderr


def test_botocore_uploads_with_a_checksum_in_a_trailer(warden, aws, minio):
    code = """import botocore.session, gzip, sys
s3 = botocore.session.get_session().create_client("s3", endpoint_url=sys.argv[1])
s3.meta.events.register("before-send.s3.PutObject", lambda request, **_: print(request.headers["x-amz-content-sha256"].decode()))
s3.put_object(Bucket="bucket", Key="trailed", Body=b"x" * 3_000_000)
print(len(s3.get_object(Bucket="bucket", Key="trailed")["Body"].read()))
s3.put_object(Bucket="bucket", Key="packed", Body=gzip.compress(b"decoded"), ContentEncoding="gzip")
print(gzip.decompress(s3.get_object(Bucket="bucket", Key="packed")["Body"].read()).decode())"""
    shown = warden.run("exec", "--only-presets", sys.executable, "-c", code, minio.url).stdout
    assert shown.split() == ["STREAMING-UNSIGNED-PAYLOAD-TRAILER", "3000000", "STREAMING-UNSIGNED-PAYLOAD-TRAILER", "decoded"]


def test_an_empty_upload_does_not_spoil_the_next_reply(warden, aws, minio):
    # The AWS CLI's own botocore, which keeps the state of an `Expect` that got no `100 Continue`.
    code = """import awscli, botocore.session, io, sys
s3 = botocore.session.get_session().create_client("s3", endpoint_url=sys.argv[1])
for body in [b"", b"text"]:
    print(s3.put_object(Bucket="bucket", Key="in-turn", Body=io.BytesIO(body))["ETag"])"""
    done = warden.run("exec", "--", "/usr/bin/python3", "-c", code, minio.url)
    assert len(set(done.stdout.split())) == 2


def test_listing_and_an_objects_own_facts_pass(warden, aws):
    aws("cp - s3://bucket/facts/a --content-type text/csv --cache-control no-cache --metadata team=shop --acl private --storage-class STANDARD", input="a,b")
    assert "facts/a" in aws("ls s3://bucket --recursive --page-size 1").stdout and "facts/" in aws("ls s3://bucket").stdout
    assert aws("cp - s3://bucket/facts/open --acl public-read", input="a", code=None).returncode != 0 and warden.decisions()[-1] == "refused"
