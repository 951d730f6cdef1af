"""Whoever starts a confirmed server chooses neither its directory nor its variables."""

import json

import pytest

from support.common import KEY, MARK, table
from support.guarded import SHOW_START, Client, Scripted, started_with
from test_scan import GITHUB, OPAQUE, write
from test_store import PROVE
from test_stored_formats import restore

MODULE = "import sys; print('{} module', file=sys.stderr); sys.stdin.read()\n"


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
    assert warden.run("run", "wiki", cwd=project, env={"PYTHONPATH": str(installed)}).stderr == "real module\n"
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
    assert [warden.run("run", "wiki", cwd=place).stderr for place in (own, other)] == ["real module\n"] * 2


def test_variables_that_are_not_meant_for_it_do_not_arrive(warden):
    add(warden)
    given = {"BASE_URL": "http://elsewhere.test", "TMPDIR": "/project", "SHELL": "/project/sh", "WIKI_TOKEN": "theirs", "PATH": "/project:/usr/bin", "TZ": "Europe/Oslo"}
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
    passed = {"CI_TOKEN": OPAQUE, "BLAND": "Zx81-kq02_Pm47wLs9", "MODE": "text", "SITE": "https://ours.test"}
    warden.env.update(passed)
    client = Scripted(warden, pass_env=list(passed)).connect()
    assert client.use(run="echo $CI_TOKEN $BLAND $MODE $SITE/page") == f"{MARK} {MARK} text https://ours.test/page\n"
    assert warden.files_holding(OPAQUE) == warden.files_holding(passed["BLAND"]) == []
