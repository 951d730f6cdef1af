"""exec passes no key in a variable, with --confine or without."""

import base64
import json
import urllib.parse

import pytest

from support.common import KEY, table
from support.programs import program_preset, shell

OTHER = "an0ther-t0ken-that-is-not-stored"


@pytest.fixture(params=[[], ["--confine"]], ids=["plain", "confined"])
def inside(request, owner):
    return lambda script, *flags, **options: shell(owner, script, *request.param, *flags, cwd=owner.project, **options)


def test_a_stored_secret_passes_under_no_other_name(owner, inside):
    owner.run("secret", "add", "pin", input="q7x2z")
    owner.run("secret", "add", "dev_password", input="postgres")
    holding = {"GITHUB_TOKEN": KEY, "BLAND": KEY, "PADDED": f" {KEY}\r\n", "SETTINGS": json.dumps({"a": KEY}), "SHORT": "q7x2z",
               "LINK": "https://api.test/" + urllib.parse.quote(KEY, safe=""), "GIT_CONFIG_VALUE_9": KEY}
    git = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": KEY}
    done = inside("env; git config --list", env={**holding, **git, "TOOLS": "/usr/lib/postgresql/bin", "EDITOR": "vi"})
    names = {line.partition("=")[0] for line in done.stdout.splitlines()}
    assert KEY not in done.stdout + done.stderr and not names & set(holding) and {"TOOLS", "EDITOR", "API_KEY"} <= names
    assert all(name in done.stderr for name in [*holding, "GIT_CONFIG_KEY_0"])


def test_a_key_inside_a_stored_secret_is_dropped_and_a_word_that_is_also_a_password_is_not(owner, inside):
    owner.run("secret", "add", "dev_password", input="postgres")
    owner.run("secret", "add", "link", input="postgres://u:Hq83kdLz0Pw7xYv2@db.test/x")
    owner.run("secret", "add", "phrase", input="correct-horse-battery-staple")
    holding = {"FLAGS": "-pcorrect-horse-battery-staple", "INNER": "Hq83kdLz0Pw7xYv2", "BASIC": base64.b64encode(f"u:{KEY}".encode()).decode(), "WHOLE": "postgres"}
    done = inside("echo $FLAGS $INNER $BASIC $WHOLE $PATH", env={**holding, "PATH": "/usr/local/postgres/bin:/usr/bin:/bin"})
    assert len(done.stdout.split()) == 1 and "/usr/local/postgres/bin:" in done.stdout
    assert "hold stored secrets: BASIC, FLAGS, INNER, WHOLE." in done.stderr


def test_a_setting_in_a_servers_env_is_no_secret(owner, inside):
    stored = {"NODE_ENV": "production", "WIKI_URL": "https://wiki.test/api", "HOOK_URL": "https://chat.test/our-private-topic", "DB_PW": "hunter2"}
    for name, value in stored.items():
        owner.run("secret", "add", f"server/wiki/{name}", input=value)
    done = inside("echo $NODE_ENV $WIKI_URL $HOOK_URL $DB_PW", env=stored)
    assert done.stdout == "production https://wiki.test/api\n" and "hold stored secrets: DB_PW, HOOK_URL." in done.stderr


def test_pass_env_keeps_only_the_variable_that_it_names(inside):
    env = {"MY_TOKEN": OTHER, "BLAND": KEY, "COPY": KEY}
    assert inside("echo $MY_TOKEN $BLAND $COPY", env=env).stdout == "\n"
    done = inside("echo $MY_TOKEN $BLAND $COPY", "--pass-env", "MY_TOKEN", "--pass-env", "BLAND", env=env)
    assert done.stdout == f"{OTHER} {KEY}\n" and "BLAND holds a stored secret" in done.stderr and "MY_TOKEN" not in done.stderr


def test_a_confirmed_profile_keeps_an_agents_own_login(owner, inside):
    env = {"AGENT_TOKEN": OTHER, "MY_TOKEN": OTHER}
    owner.config.write_text(owner.config.read_text() + table("[[profile]]", name="agent", commands=["sh"], pass_env=["AGENT_TOKEN"]))
    assert "preset confirm" in inside("echo $AGENT_TOKEN", env=env, code=1).stderr
    owner.run("preset", "confirm")
    assert inside("echo $AGENT_TOKEN $MY_TOKEN", env=env).stdout == f"{OTHER}\n"


def test_the_variable_of_a_preset_that_is_left_out_does_not_pass(owner, upstream, inside):
    owner.config.write_text(owner.config.read_text() + program_preset(upstream, "other", env=["ACCOUNT"]))
    assert inside("echo ${ACCOUNT-gone}", "--preset", "api", env={"ACCOUNT": "fetched-by-a-command"}).stdout == "gone\n"


def test_no_command_starts_while_the_store_cannot_be_asked(owner, inside):
    store = owner.state / "store.json"
    store.write_text(store.read_text()[:20])
    assert "store.json" in inside("touch ran", code=1).stderr and not (owner.project / "ran").exists()


def test_pass_env_says_that_a_placeholder_wins(inside):
    done = inside("echo $API_KEY", "--pass-env", "API_KEY", env={"API_KEY": OTHER})
    assert OTHER not in done.stdout and "does not keep its value" in done.stderr
