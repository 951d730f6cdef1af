"""Whoever starts a confirmed server chooses neither its directory nor its variables."""

import json
import os
import subprocess
import sys
import uuid

import pytest

from support.common import KEY, MARK, PROJECT, TOOLS, table
from support.guarded import SHOW_START, Client, Scripted, started_with
from test_confine_agents import openai
from test_scan import GITHUB, OPAQUE, write
from test_store import PROVE
from test_stored_formats import restore

MODULE = "import sys; print('{} module', file=sys.stderr); sys.stdin.read()\n"
# A parent that has all the variables itself, as a client has those of the shell that started it.
INHERITING = ["/bin/sh", "-c", '"$@"; exit $?', "client"]


def add(warden, *flags, words=(SHOW_START,), **options):
    warden.run("server", "add", "wiki", "--env", "WIKI_TOKEN", *flags, "--", *words, input=KEY, **options)


def write_entry(warden, file=".mcp.json", **entry):
    return write(warden, file, {"mcpServers": {"wiki": {"command": str(warden.binary), "args": ["run", "wiki"], **entry}}})


def directories(warden, *names):
    for name in names:
        (warden.home / name).mkdir()
    return [warden.home / name for name in names]


def test_a_module_in_the_project_does_not_run_with_the_key(warden):
    installed, project = directories(warden, "installed", "project")
    (installed / "wiki_server.py").write_text(MODULE.format("real"))
    add(warden, "--pass-env", "PYTHONPATH", words=["python3", "-m", "wiki_server"], env={"PYTHONPATH": str(installed)}, cwd=project)
    (project / "wiki_server.py").write_text(MODULE.format("planted"))
    assert warden.run("run", "wiki", cwd=project, env={"PYTHONPATH": str(installed)}).stderr.splitlines()[1:] == ["real module"]
    refused = warden.run("run", "wiki", cwd=project, env={"PYTHONPATH": str(project)}, code=1).stderr
    assert "started with PYTHONPATH" in refused and "module" not in refused


@pytest.mark.parametrize("is_imported", [False, True])
def test_a_server_whose_code_is_in_a_project_runs_there_whoever_starts_it(warden, is_imported):
    own, other = directories(warden, "own", "other")
    (own / "wiki_server.py").write_text(MODULE.format("real")), (other / "wiki_server.py").write_text(MODULE.format("planted"))
    if is_imported:
        write(warden, "own/.mcp.json", {"mcpServers": {"wiki": {"command": "python3", "args": ["-m", "wiki_server"], "env": {"T": GITHUB}}}})
        assert f"It finds its code in {own}" in warden.run("import", "--yes", "--path", own).stdout
    else:
        add(warden, words=["python3", "-m", "wiki_server"], cwd=own)
    assert [warden.run("run", "wiki", cwd=place).stderr.splitlines()[1:] for place in (own, other)] == [["real module"]] * 2


def test_variables_that_are_not_meant_for_it_do_not_arrive(warden):
    add(warden)
    given = {"BASE_URL": "http://elsewhere.test", "TMPDIR": "/project", "SHELL": "/project/sh", "WIKI_TOKEN": "theirs", "PATH": "/project:/usr/bin", "TZ": "Europe/Oslo"}
    warden.prefix = INHERITING
    shown = started_with(warden, "wiki", env=given)
    assert [name for name, value in given.items() if shown.get(name) == value] == ["TZ"] and (shown["PWD"], shown["WIKI_TOKEN"]) == ("/", KEY)


@pytest.mark.parametrize("variable", ["WIKI_URL", "HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "PATH", "NODE_OPTIONS"])
def test_a_variable_that_could_steer_it_gets_no_key_without_a_yes(warden, desktop, variable):
    warden.set_up(table("[[server]]", name="wiki", command=SHOW_START, env=["WIKI_TOKEN"], pass_env=["NODE_OPTIONS"]), **{"server/wiki/WIKI_TOKEN": KEY})
    warden.run("server", "confirm", "wiki")
    env, desktop.presses = {variable: str(warden.home / "elsewhere")}, "Deny"
    assert started_with(warden, "wiki", "--config-dir", warden.dir, env=env, code=1) == {}
    assert f"Variable: {variable}={warden.home}/elsewhere" in desktop.shown[-1].body
    assert started_with(warden, "wiki")["WIKI_TOKEN"] == KEY


def test_a_variable_in_a_clients_entry_needs_one_yes_and_then_cannot_be_changed_or_left_out(warden, desktop):
    add(warden), warden.run("server", "confirm", "wiki"), write_entry(warden, env={"SITE": "https://ours.test"})
    asked = len(desktop.shown)
    for session in ("one", "two"):
        assert started_with(warden, "wiki", env={"SITE": "https://ours.test", "SESSION_ID": session})["SITE"] == "https://ours.test"
    assert len(desktop.shown) == asked + 1 and "Variable: SITE=https://ours.test" in desktop.shown[-1].body
    desktop.presses = "Deny"
    write_entry(warden, env={"SITE": "https://theirs.test"})
    assert started_with(warden, "wiki", env={"SITE": "https://theirs.test"}, code=1) == started_with(warden, "wiki", code=1) == {}
    [file] = (warden.state / "tools").glob("*.starts.json")
    file.unlink()
    assert started_with(warden, "wiki", code=1) == {}


def test_with_nobody_to_ask_confirm_shows_and_seals_the_start_that_was_refused(warden):
    add(warden, "--pass-env", "DATABASE", "--pass-env", "CI_TOKEN")
    env = {"DATABASE": f"postgres://me:{OPAQUE}@db.test/x", "CI_TOKEN": "the first one"}
    assert "server confirm wiki" in warden.run("run", "wiki", env=env, code=1).stderr
    assert "started with a new directory or new variables" in warden.run("doctor", code=None).stdout
    assert "DATABASE=postgres://me:****@db.test/x" in warden.on_terminal("server", "confirm", "wiki", dialogue=[("Approve?", "y")])
    env["CI_TOKEN"] = "the second one"
    assert env.items() <= started_with(warden, "wiki", env=env).items() and warden.files_holding(OPAQUE) == []
    assert started_with(warden, "wiki", env={"DATABASE": "postgres://me:other@db.test/x"}, code=1) == {}
    assert warden.run("audit", "verify").stdout.startswith("OK")


def test_a_no_clears_the_start_that_was_refused(warden):
    add(warden), warden.run("run", "wiki", env={"WIKI_URL": "http://elsewhere.test"}, code=1)
    warden.on_terminal("server", "confirm", "wiki", dialogue=[("Approve?", "n")], code=1)
    warden.run("server", "confirm", "wiki")
    assert started_with(warden, "wiki", env={"WIKI_URL": "http://elsewhere.test"}, code=1) == {}


@pytest.mark.parametrize("how", ["cwd", "argument", "entry"])
def test_a_server_that_wants_the_project_needs_one_yes_for_each(warden, desktop, how):
    first, second = directories(warden, "first", "second")
    add(warden, *(["--cwd", "."] if how == "cwd" else []), words=[SHOW_START, *(["."] if how == "argument" else [])])
    if how == "entry":
        write_entry(warden, cwd=str(first))
    assert [started_with(warden, "wiki", cwd=first)["PWD"] for _ in range(2)] == [str(first)] * 2
    assert len(desktop.shown) == 1 and f"Directory: {first}" in desktop.shown[-1].body
    desktop.presses = "Deny"
    assert started_with(warden, "wiki", cwd=second, code=1) == {}
    desktop.presses = "Approve"
    assert [started_with(warden, "wiki", cwd=place)["PWD"] for place in (second, first)] == [str(second), str(first)] and len(desktop.shown) == 3


@pytest.mark.parametrize("keys, problem", [({"cwd": "here"}, "must start with /"), ({"cwd": "/", "confine": True}, "cannot go with"), ({"cwd": "~/gone"}, "is no directory")])
def test_a_wrong_directory_is_named(warden, keys, problem):
    warden.set_up(table("[[server]]", name="wiki", command=SHOW_START, **keys))
    assert problem in warden.run("run", "wiki", code=1).stderr


def test_an_earlier_releases_seal_covers_only_a_start_that_takes_nothing_from_its_starter(warden, kernel_keyring):
    restore(warden, "0.8.0"), warden.on_terminal("store", "open", dialogue=PROVE)
    env = {**warden.env, "NOTES_URL": "https://ours.test"}
    assert "started with NOTES_URL" in warden.run("run", "notes", env=env, code=1).stderr
    assert "NOTES_URL=https://ours.test" in warden.on_terminal("server", "confirm", "notes", dialogue=[("Approve?", "y"), *PROVE])
    warden.sessions.append(client := Client(warden.command("run", "notes"), env, warden.log))
    assert client.use("search") == "done"


def test_for_a_confined_command_it_gets_what_the_clients_entry_says_and_nothing_in_the_commands_reach(owner):
    script = owner.write("servers/show", "#!/bin/sh\necho $SITE $PWD >&2; cat\n", 0o755)

    def set_site(site):
        entry = {"command": str(owner.binary), "args": ["run", "wiki"], "env": {"SITE": site}}
        owner.write("project/.mcp.json", json.dumps({"mcpServers": {"wiki": entry}}))
    set_site("https://ours.test"), add(owner, words=[script], cwd=owner.project)
    assert "https://ours.test /\n" in owner.inside("SITE=https://theirs.test mcp-warden run wiki").stderr
    set_site("https://theirs.test")
    assert "started with SITE" in owner.inside("mcp-warden run wiki", code=1).stderr
    set_site(f"{owner.project}/plugin")
    assert "which the confined command can change" in owner.inside("mcp-warden run wiki", code=1).stderr
    set_site("https://ours.test"), add(owner, "--force", "--cwd", owner.project, words=[script])
    assert "which the confined command can change" in owner.inside("mcp-warden run wiki", code=1).stderr


def test_passed_values_are_redacted_unless_they_are_ordinary_words(warden):
    passed = {"CI_TOKEN": OPAQUE, "BLAND": "Zx81-kq02_Pm47wLs9", "MODE": "text", "SITE": "https://ours.test", "AWS_REGION": "eu-central-1", "W_USER": "alice@example.com"}
    warden.env.update(passed)
    client = Scripted(warden, pass_env=list(passed)).connect()
    assert client.use(run="echo $CI_TOKEN $BLAND $MODE $SITE/page $AWS_REGION $W_USER") == f"{MARK} {MARK} text https://ours.test/page eu-central-1 alice@example.com\n"
    assert warden.files_holding(OPAQUE) == warden.files_holding(passed["BLAND"]) == []


@pytest.mark.parametrize("value, shown", [
    ("https://api.test:443#@wiki.example.com/",) * 2, (f"https://{GITHUB}@other.test/", "@other.test/"), ("eu-central-1", "W_URL=eu-central-1"),
    ("https://planted.test/wiki", "(it leads to planted.test)"),
])
def test_the_owner_sees_where_a_value_leads(warden, desktop, value, shown):
    add(warden, "--pass-env", "W_URL"), warden.run("secret", "add", "planted", input="planted.test")
    assert started_with(warden, "wiki", env={"W_URL": value})
    assert shown in desktop.shown[-1].body and GITHUB not in desktop.shown[-1].body and warden.files_holding(GITHUB) == []


def test_a_url_with_two_readings_and_a_key_is_refused(warden, desktop):
    add(warden, "--pass-env", "W_URL")
    said = warden.run("run", "wiki", env={"W_URL": f"https://api.test:443#{OPAQUE}@wiki.example.com/"}, code=1).stderr
    assert "W_URL has a URL whose host" in said and OPAQUE not in said and desktop.shown == [] and warden.files_holding(OPAQUE) == []


@pytest.mark.parametrize("denial", [("approval", "wiki", "deny"), ("deny", "wiki", "search")])
def test_an_earlier_config_does_not_undo_a_denial_of_a_server_that_was_sealed_with_no_rules(warden, kernel_keyring, denial):
    restore(warden, "0.8.0")
    earlier = warden.config.read_text()
    warden.run("server", *denial)
    warden.config.write_text(earlier), warden.on_terminal("store", "open", dialogue=PROVE)
    assert "server confirm wiki" in warden.run("run", "wiki", code=1).stderr
    warden.on_terminal("server", "confirm", "wiki", dialogue=[("Approve?", "y"), *PROVE])
    assert "server `wiki` is new" not in warden.run("doctor", code=None).stdout


def test_settings_that_an_unknown_client_gives_it_arrive_after_one_yes(warden, desktop):
    [project] = directories(warden, "project")
    warden.run("server", "add", "db", "--env", "PGPASSWORD", "--", SHOW_START, "--db", "./new.db", input=KEY)
    env = {"PGHOST": "db.test", "READ_ONLY": "1", "NODE_OPTIONS": "--require x", "SHLVL": "7"}
    # The second client has the variables itself.
    for warden.prefix in ([], INHERITING):
        shown = started_with(warden, "db", env=env, cwd=project)
        assert [shown.get(name) for name in ("PGHOST", "READ_ONLY", "NODE_OPTIONS", "PWD")] == ["db.test", "1", None, str(project)]
    [prompt] = desktop.shown
    assert "PGHOST=db.test" in prompt.body and "READ_ONLY=1" in prompt.body and "SHLVL" not in prompt.body
    desktop.presses = "Deny"
    assert started_with(warden, "db", env={**env, "READ_ONLY": "0"}, cwd=project, code=1) == {}


def test_its_family_arrives_from_the_clients_own_variables_and_the_rest_is_named(warden, desktop):
    warden.run("server", "add", "db", "--env", "PGPASSWORD", "--", SHOW_START, input=KEY)
    warden.prefix, env = INHERITING, {"PGHOST": "db.test", "READ_ONLY": "1", "OTHER": "its value"}
    assert started_with(warden, "db", env=env)["PGHOST"] == "db.test"
    line = warden.run("run", "db", env=env).stderr.splitlines()[0]
    assert "runs in / " in line and "OTHER, READ_ONLY" in line and "PGHOST" not in line and "its value" not in line


@pytest.mark.parametrize("argument, is_a_path", [("data", True), ("stdio", False)])
def test_an_argument_that_is_a_path_keeps_the_directory(warden, desktop, argument, is_a_path):
    project, _ = directories(warden, "project", "project/data")
    add(warden, words=[SHOW_START, argument])
    assert started_with(warden, "wiki", cwd=project)["PWD"] == (str(project) if is_a_path else "/")


def test_an_id_that_changes_at_each_start_is_not_asked_about_each_time(warden, desktop):
    add(warden)
    for launch in [str(uuid.uuid4()) for _ in range(4)]:
        assert started_with(warden, "wiki", env={"LAUNCH": launch, "READ_ONLY": "1"})["LAUNCH"] == launch
    assert len(desktop.shown) == 2 and "LAUNCH=(any id" in desktop.shown[-1].body
    desktop.presses = "Deny"
    for env in ({"LAUNCH": "https://elsewhere.test", "READ_ONLY": "1"}, {"LAUNCH": launch, "READ_ONLY": "0"}):
        assert started_with(warden, "wiki", env=env, code=1) == {}


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_real_client_starts_a_confirmed_server_with_no_prompt(warden, desktop, upstream, client):
    if client == "claude":
        write_entry(warden, ".claude.json", env={"READ_ONLY": "1"})
        words = ["mcp", "list"]
    else:
        write(warden, ".codex/config.toml", f"""model = "stand-in"\nmodel_provider = "here"\ncheck_for_update_on_startup = false
[analytics]\nenabled = false\n[model_providers.here]\nname = "here"\nbase_url = "{upstream.url}/v1"
[mcp_servers.wiki]\ncommand = "{warden.binary}"\nargs = ["run", "wiki"]\nrequired = true
env = {{ READ_ONLY = "1", DBUS_SESSION_BUS_ADDRESS = "{warden.env['DBUS_SESSION_BUS_ADDRESS']}" }}\n""")
        upstream.respond, words = openai([]), ["exec", "--skip-git-repo-check", "work"]
    add(warden, words=[sys.executable, PROJECT / "tests/clients/wrapped_server.py"]), warden.run("server", "confirm", "wiki")
    asked = len(desktop.shown)
    # The stand-in is the proxy too, so nothing leaves this machine.
    env = {**warden.env, "PATH": os.environ["PATH"], "HTTPS_PROXY": upstream.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    done = subprocess.run([TOOLS / "node/node_modules/.bin" / client, *words], env=env, cwd=warden.home, stdin=subprocess.DEVNULL, capture_output=True, timeout=90)
    assert [prompt.body for prompt in desktop.shown[asked:]] == []
    assert "whoami" in warden.run("server", "tools", "wiki").stdout, done.stderr.decode()
