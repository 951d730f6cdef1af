"""preset scaffold and preset from-openapi."""

import json
import tomllib

import pytest

from support.common import KEY, PROJECT

TEMPLATES = sorted((PROJECT / "owner/presets/src/templates/data").glob("*.toml"))


def as_arguments(example):
    verb, rest = example.split(" ", 1)
    target, _, body = rest.partition(" ")
    if verb in ("FETCH", "PUSH"):
        return [f"--{verb.lower()}", *rest.split()]
    if verb == "RUN":
        return ["--run", target, *(f"--param={pair}" for pair in body.split())]
    return ["--command", rest] if verb == "EXEC" else [verb, target, *(["--body", body] if body else [])]


@pytest.mark.parametrize("path", [path for path in TEMPLATES if path.stem in ("gitea-write", "ssh-deploy")], ids=lambda path: path.stem)
def test_a_template_allows_and_refuses_its_examples(warden, path):
    warden.run("preset", "scaffold", path.stem, *(["--host", "box.test", "--user", "ops"] if "ssh" in path.stem else []))
    examples = tomllib.loads(path.read_text())["template"]
    for kind, code in [("allows", 0), ("refuses", 1)]:
        assert len(examples[kind]) >= 3
        for example in examples[kind]:
            warden.run("preset", "test", path.stem, *as_arguments(example), code=code)


def test_scaffold_lists_renames_and_replaces(warden, upstream):
    listed = json.loads(warden.run("preset", "scaffold", "--list-json").stdout)
    assert sorted(entry["name"] for entry in listed) == [path.stem for path in TEMPLATES] and listed[0]["default_secret_name"] == "gh_pat"
    env = {"MCP_WARDEN_JIRA_BASE_URL": "https://me.test", "MCP_WARDEN_JIRA_EMAIL": "me@me.test"}
    [jira] = tomllib.loads(warden.run("preset", "scaffold", "jira-read", "--dry-run", "--name", "j", "--secret-name", "s", env=env).stdout)["preset"]
    assert (jira["name"], jira["base_url"], jira["auth"]) == ("j", "https://me.test", {"type": "basic", "username": "me@me.test", "secret": "s"})

    scaffold = ["preset", "scaffold", "notion-read", "--base-url", upstream.url]
    assert "secret add notion_token" in warden.run(*scaffold).stderr
    warden.run("preset", "scaffold", "ssh-deploy", "--host", "h", "--user", "u")
    warden.run(*scaffold, code=1), warden.run(*scaffold, "--force"), warden.run("secret", "add", "notion_token", input=KEY)
    warden.run("call", "proxy_http", "preset_name=notion-read", "method=GET", "path=/v1/users/me")
    assert upstream.last.headers["notion-version"] and "/v1/users/me" in warden.run("audit", "--search", "users/ME").stdout


@pytest.mark.parametrize("name, path, field", [
    ("stripe-read", "/payment_intents/pi_1", "client_secret"),
    ("github-read", "/repos/a/b", "temp_clone_token"),
])
def test_a_read_template_hides_the_fields_that_hold_credentials(warden, desktop, upstream, name, path, field):
    warden.run("preset", "scaffold", name, "--base-url", upstream.url, "--secret-name", "key"), warden.run("secret", "add", "key", input=KEY)
    desktop.presses = "Approve"
    upstream.answer({"id": "shown", "data": [{field: "a stored credential"}]})
    answer = warden.run("call", "proxy_http", f"preset_name={name}", "method=GET", f"path={path}").stdout
    assert "shown" in answer and "a stored credential" not in answer


def test_a_comparison_that_gitlab_cut_says_so(warden, desktop, upstream):
    warden.run("preset", "scaffold", "gitlab-read", "--base-url", upstream.url, "--secret-name", "key"), warden.run("secret", "add", "key", input=KEY)
    desktop.presses = "Approve"
    upstream.answer(comparison := {"commits": [], "diffs": [], "compare_timeout": True, "compare_same_ref": False})
    assert warden.serve().http("/projects/1/repository/compare", preset="gitlab-read")["body"] == comparison


PETS = """
openapi: 3.1.0
info: {title: "Pet Store: v2", version: 1}
servers: [{url: "https://{region}.pets.test:{port}/v2/", variables: {region: {default: eu}, port: {default: 8443}}}]
security: [{key: []}]
components:
  securitySchemes: {basic: {type: http, scheme: basic}, key: {$ref: "#/components/securitySchemes/real"}, real: {type: apiKey, in: header, name: X-Key}}
  schemas: {Pet: {type: [object, "null"]}}
  pathItems: {cache: {delete: {tags: [admin]}}}
paths:
  /pets/{id}: {parameters: [], get: {tags: [pets], responses: {200: {description: ok}}}, trace: {}}
  /pets/export: {get: {tags: [admin]}}
  /files/{name}.json: {post: {tags: [pets]}}
  /cache: {$ref: "#/components/pathItems/cache"}
  /far: {$ref: "other.yaml#/far"}
  /upload: {put: {servers: [{url: "https://up.test"}]}}
"""


def converted(warden, text, *flags):
    (warden.home / "api").write_text(text if isinstance(text, str) else json.dumps(text))
    done = warden.run("preset", "from-openapi", "api", "--force", *flags)
    return tomllib.loads(warden.config.read_text())["preset"][-1], done.stderr


def test_openapi_gives_one_rule_for_each_operation(warden):
    preset, said = converted(warden, PETS)
    assert preset == {"name": "pet-store-v2", "type": "http", "description": "Pet Store: v2", "base_url": "https://eu.pets.test:8443/v2",
                      "auth": {"type": "header", "name": "X-Key", "secret": "api_token"}, "approval": "prompt",
                      "rules": ["DELETE /cache", r"POST /files/[^/]+\.json", "GET /pets/export", "GET /pets/[^/]+"]}
    assert all(part in said for part in ("/far", "PUT /upload", "TRACE /pets/{id}"))
    converted(warden, PETS, "--tag-filter", "pets", "--method-filter", "get")
    for call, code in [("GET /pets/1", 0), ("GET /pets/1/2", 1), ("GET /pets/export", 1), ("POST /files/a.json", 1), ("DELETE /pets/1", 1)]:
        warden.run("preset", "test", "pet-store-v2", *call.split(), code=code)


def test_relative_servers_swagger_and_nonsense(warden, upstream):
    api = {"openapi": "3.0.3", "info": {"title": "t"}, "servers": [{"url": "../v1"}], "paths": {"/a": {"get": {}}}}
    upstream.answer(api)
    assert f'base_url = "{upstream.url}/v1"' in warden.run("preset", "from-openapi", f"{upstream.url}/docs/api.json", "--dry-run").stdout
    swagger = {"swagger": "2.0", "host": "old.test", "basePath": "/api", "paths": api["paths"], "securityDefinitions": {"b": {"type": "basic"}}}
    preset, _ = converted(warden, swagger, "--username", "me")
    assert (preset["base_url"], preset["auth"]["type"], preset["rules"]) == ("https://old.test/api", "basic", ["GET /a"])
    for text, problem in [(json.dumps(api), "--base-url"), (json.dumps(swagger), "--username"), ("a: b", "neither"), ("a: [", "line 1")]:
        (warden.home / "api").write_text(text)
        assert problem in warden.run("preset", "from-openapi", "api", code=1).stderr


def test_a_large_description_does_not_flood_the_listing(warden):
    operation = {"description": "words " * 1700}
    paths = {f"/things{n}/{{id}}": {"get": operation} for n in range(1500)}
    preset, _ = converted(warden, {"openapi": "3.0.0", "info": {"title": "big"}, "servers": [{"url": "https://big.test"}], "paths": paths})
    agent = warden.serve()
    listing = agent.call("list_presets")
    assert len(preset["rules"]) == 1500 and len(listing.text) < 4000 and "1460 more" in listing["presets"][0]["notice"]
    assert "GET /things777/[^/]+" in agent.http("/things777", preset="big").error


def described(paths, **keys):
    return {"openapi": "3.1.0", "info": {"title": "t"}, "servers": [{"url": "https://a.test"}], "paths": paths, **keys}


def test_keys_that_operations_take_together_are_all_sent(warden):
    schemes = {name: {"type": "apiKey", "in": "header", "name": f"DD-{name}"} for name in ("API", "APP")}
    paths = {"/a": {"get": {}}, "/b": {"get": {}}, "/c": {"get": {"security": [{"API": []}]}}}
    preset, said = converted(warden, described(paths, security=[{"API": [], "APP": []}], components={"securitySchemes": schemes}), "--secret-name", "my")
    assert preset["auth"] == {"type": "headers", "secrets": {"DD-API": "my_dd_api", "DD-APP": "my_dd_app"}} and "secret add my_dd_app" in said
