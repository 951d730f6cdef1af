"""`exec --preset` limits everything inside the run."""

import pytest

from support.common import KEY, http_preset
from support.guarded import Scripted
from support.programs import program_preset, shell
from support.warden import Session

WORK_KEY = "the-key-for-work-5521"
OUTSIDE = "is outside this run"


def get(preset):
    return f"mcp-warden call proxy_http preset_name={preset} method=GET path=/ok"


@pytest.fixture(params=[[], ["--confine"]], ids=["plain", "confined"])
def mode(request):
    return request.param


@pytest.fixture
def two(owner, upstream):
    """Beside `api`: `work`, with another key, and `notes`, which has no variable."""
    owner.run("secret", "add", "work_key", input=WORK_KEY)
    work = program_preset(upstream, "work", env=["WORK"], auth={"type": "bearer", "secret": "work_key"})
    owner.config.write_text(owner.config.read_text() + work + http_preset(upstream.url, "notes"))
    owner.run("preset", "confirm")
    return owner


def test_mcp_tools_reach_only_the_named_presets(two, upstream, mode):
    command = two.command("exec", *mode, "--preset", "api", "--preset", "notes", "--", "mcp-warden", "mcp")
    two.sessions.append(agent := Session(command, two.env, two.log, cwd=two.project))
    assert [preset["name"] for preset in agent.call("list_presets")["presets"]] == ["api", "notes"]
    assert agent.http(preset="notes")["status"] == 200 and OUTSIDE in agent.http(preset="work").error
    assert "work" not in agent.http(preset="nope").error
    assert "within the run's --preset" in agent.call("get_secret_for_env", name="work_key").error
    two.run("preset", "allow", "work", "GET", "/more")
    assert OUTSIDE in agent.http("/more", preset="work").error
    assert [seen.headers["authorization"] for seen in upstream.requests] == [f"Bearer {KEY}"]
    assert [row["decision"] for row in two.calls() if row["preset"] == "work"] == ["refused", "refused"]


def test_the_scope_holds_with_a_cleared_environment_and_for_an_orphan(two, upstream, mode):
    cleared = f"env -i HOME=$HOME PATH=$PATH {get('work')}"
    orphan = f"(setsid sh -c 'until test -e go; do sleep 0.02; done; {cleared} 2>said; touch done' &); touch go; until test -e done; do sleep 0.02; done"
    done = shell(two, f"{get('api')}; ! {cleared}; {orphan}; cat said", *mode, "--preset", "api", cwd=two.project)
    assert OUTSIDE in done.stderr and OUTSIDE in done.stdout and len(upstream.requests) == 1
    two.outside(get("work"), check=True)


def test_a_nested_run_can_only_narrow(two, upstream):
    def outer(script, **options):
        return shell(two, f"env -u MCP_WARDEN_SCOPE {script}", "--preset", "api", "--preset", "notes", **options)
    assert OUTSIDE in outer("mcp-warden exec --preset work -- true", code=1).stderr
    assert outer("mcp-warden exec -- sh -c 'echo ${WORK-none} ${API_KEY+some}'").stdout == "none some\n"
    assert OUTSIDE in outer(f"mcp-warden exec -- {get('work')}", code=1).stderr
    assert OUTSIDE in outer(f"mcp-warden exec --preset notes -- {get('api')}", code=1).stderr
    assert upstream.requests == []


def test_a_scope_that_cannot_be_read_allows_nothing(two, upstream):
    damage = f"for file in {two.state}/scopes/*; do echo >$file; done; unset MCP_WARDEN_SCOPE; {get('work')}"
    assert "cannot tell this run's presets" in shell(two, damage, "--preset", "api", code=1).stderr
    assert "MCP_WARDEN_SCOPE" in shell(two, f"MCP_WARDEN_SCOPE=all {get('work')}", "--preset", "api", code=1).stderr
    assert upstream.requests == []


def test_a_server_starts_only_if_the_run_names_it(warden, upstream):
    server = Scripted(warden, program_preset(upstream))
    start = [warden.binary, "run", "wiki"]
    assert "--preset server/wiki" in warden.run("exec", "--preset", "api", "--", *start, code=1).stderr
    assert not server.file.with_suffix(".heard").exists()
    assert "--preset server/wiki" in shell(warden, "true", "--preset", "wiki", code=1).stderr
    warden.sessions.append(client := Session(warden.command("exec", "--preset", "server/wiki", "--", *start), warden.env, warden.log))
    assert client.request("tools/list")["result"]["tools"]


def test_a_confined_run_starts_no_server_outside_its_scope(owner):
    owner.run("server", "add", "echo", "--env", "A", "--", "/bin/cat", input="the-servers-key-7731")
    assert "--preset server/echo" in owner.inside("mcp-warden run echo", "--preset", "api", code=1).stderr


def test_a_confined_command_cannot_replace_the_scope_that_only_the_variable_carries(owner):
    owner.run("server", "add", "echo", "--env", "A", "--", "/bin/cat", input="the-servers-key-7731")
    script = """MCP_WARDEN_SCOPE='["server/echo"]' mcp-warden run echo </dev/null"""
    assert OUTSIDE in owner.inside(script, env={"MCP_WARDEN_SCOPE": '["api"]'}, code=1).stderr
