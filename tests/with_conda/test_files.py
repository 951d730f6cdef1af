"""Files and long replies through the official MCP clients, against a real Gitea that keeps its assets in a real MinIO."""

import hashlib
import random
from contextlib import closing

import pytest
from conda_servers import Gitea, Minio

from support.clients import OFFICIAL
from support.common import http_preset, table

ASSET = random.Random(7).randbytes(5 << 20)
LAST_LINES = "test cart_total ... FAILED\nerror: 1 test failed\n"


@pytest.fixture(scope="module")
def minio():
    with closing(Minio()) as minio:
        yield minio


@pytest.fixture(scope="module")
def gitea(minio):
    settings = dict(STORAGE_TYPE="minio", SERVE_DIRECT="true", MINIO_ENDPOINT=f"localhost:{minio.port}", MINIO_BUCKET="gitea", MINIO_USE_SSL="true",
                    MINIO_INSECURE_SKIP_VERIFY="true", MINIO_ACCESS_KEY_ID=minio.key_id, MINIO_SECRET_ACCESS_KEY=minio.secret_key)
    with closing(Gitea("[attachment]\nALLOWED_TYPES = */*\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))) as gitea:
        yield gitea


@pytest.fixture
def call(request, warden, gitea, minio):
    """Gives a function that calls `proxy_http` through an official client."""
    (warden.home / "both.pem").write_text(gitea.ca_file.read_text() + minio.ca_file.read_text())
    (warden.home / "app.tgz").write_bytes(ASSET)
    (warden.home / "job.log").write_text("2026-01-01T00:00:00Z compiling another crate, please wait\n" * 910_000 + LAST_LINES)
    signed = dict(type="aws_sigv4", region="us-east-1", service="s3", access_key_id="id", secret_access_key="secret")
    common = dict(allow_files=True, allowed_paths=["/.*"], allowed_methods=["GET", "POST", "PUT"], timeout_seconds=80)
    config = (table("[network]", ca_file=warden.home / "both.pem") + http_preset(f"{minio.url}/bucket", "s3", auth=signed, **common)
              + http_preset(f"https://localhost:{gitea.port}", "gitea", redirect_hosts=[f"localhost:{minio.port}"], **common))
    warden.set_up(config, key=gitea.token, id=minio.key_id, secret=minio.secret_key)

    def call(preset, method, path, **more):
        _, [result] = OFFICIAL[request.param](warden.command("mcp"), warden.env, [("proxy_http", dict(preset_name=preset, method=method, path=path, **more))])
        assert not result["isError"] and result["structuredContent"]["status"] < 300, result
        return result["structuredContent"]
    yield call
    assert warden.files_holding(gitea.token) == warden.files_holding(minio.secret_key) == []


def check_download_and_log(warden, call, preset, asset, log):
    saved = call(preset, "GET", asset, save_to="~/again.tgz")
    assert saved["sha256"] == hashlib.sha256(ASSET).hexdigest() and (warden.home / "again.tgz").read_bytes() == ASSET
    end = call(preset, "GET", log, offset=-200)
    assert end["body"].endswith(LAST_LINES) and f"of {(warden.home / 'job.log').stat().st_size} bytes" in end["notice"]


@pytest.mark.parametrize("call", ["python"], indirect=True)
def test_a_release_asset_and_a_log_on_gitea(warden, call, gitea):
    repository = gitea.new_repository()
    release = call("gitea", "POST", f"/api/v1/repos/{repository}/releases", body={"tag_name": "v1"})["body"]["id"]
    for name in ["app.tgz", "job.log"]:
        call("gitea", "POST", f"/api/v1/repos/{repository}/releases/{release}/assets", files={"attachment": f"~/{name}"})
    downloads = f"/{repository}/releases/download/v1"
    check_download_and_log(warden, call, "gitea", f"{downloads}/app.tgz", f"{downloads}/job.log")
    warden.run("preset", "set", "gitea", "redirect_hosts", "--unset")
    assert "X-Amz-Signature" in warden.serve().http(f"{downloads}/app.tgz", preset="gitea")["headers"]["location"]


@pytest.mark.parametrize("call", ["typescript-client"], indirect=True)
def test_an_object_and_a_log_on_s3(warden, call):
    for name in ["app.tgz", "job.log"]:
        call("s3", "PUT", f"/a b/{name}", body_file=f"~/{name}")
    check_download_and_log(warden, call, "s3", "/a b/app.tgz", "/a b/job.log")


@pytest.mark.parametrize("call", ["typescript-sdk"], indirect=True)
def test_paging_through_giteas_issues_skips_none(call, gitea):
    repository = gitea.new_repository()
    for number in range(1, 71):
        gitea.api(f"/repos/{repository}/issues", {"title": f"Issue {number}", "body": "text " * 300})
    numbers, cuts, path, more = [], 0, f"/api/v1/repos/{repository}/issues?limit=50", {}
    while path:
        result = call("gitea", "GET", path, **more)
        numbers += [issue["number"] for issue in result["body"]]
        next_links = [link for link in result["headers"].get("link", "").split(",") if 'rel="next"' in link]
        if next_links:
            path, more = next_links[0].split(gitea.url)[1].split(">")[0], {}
        elif "next_offset" in result:
            more, cuts = {"offset": result["next_offset"]}, cuts + 1
        else:
            path = None
    assert sorted(numbers) == list(range(1, 71)) and cuts > 0
    assert len(call("gitea", "GET", f"/api/v1/repos/{repository}/issues?limit=50", fields=["number", "title"])["body"]) == 50
