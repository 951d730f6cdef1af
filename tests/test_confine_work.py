"""Under `exec --confine` work goes on, and grants are checked."""

import json
import os
import subprocess
from pathlib import Path

import pexpect
import pytest

from support.common import table
from test_confine_keys import PRIZE, python, serve_prize

GITCONFIG = "[user]\nname = Some One\nemail = one@example.test\n"
COMMIT = "date +%N >file; git add file; git commit -qm work; git log -1 --format=%an"


@pytest.fixture
def under_landlock(owner):
    owner.confine = "--confine=landlock"


@pytest.fixture
def repository(owner):
    owner.write(".gitconfig", GITCONFIG)
    assert owner.outside(f"git init -q; {COMMIT}").returncode == 0
    return owner


def test_git_works_in_a_repository_a_subdirectory_a_worktree_and_a_submodule(in_each_sandbox, repository, home):
    owner = repository
    made = owner.outside("mkdir sub; git worktree add -q ../tree; git clone -q --no-hardlinks . ../library; git -c protocol.file.allow=always submodule add -q file://$HOME/library")
    assert made.returncode == 0, made
    for directory in ("project", "project/sub", "tree", "project/library"):
        done = owner.inside(f"git status --short >/dev/null; {COMMIT}; git branch config-$(date +%N); git stash -q", cwd=home / directory)
        assert done.stdout == "Some One\n" and ("would be half done" in done.stderr if directory.endswith("sub") else done.stderr == "")
    owner.inside("echo >../file", cwd=home / "project/sub", code=2)
    owner.inside("cat ../project/file", cwd=home / "tree", code=1)


def test_a_planted_git_file_or_link_opens_no_other_repository(in_each_sandbox, repository, home):
    repository.outside("git worktree add -q ../tree; mkdir ../planted")
    for plant in (f"echo 'gitdir: {home}/project/.git' >.git", f"echo 'gitdir: {home}/project/.git/worktrees/tree' >.git", f"ln -s {home}/project/.git"):
        repository.outside("rm -f ../planted/.git")
        assert "If you trust" in repository.inside(plant, cwd=home / "planted").stderr and not os.path.lexists(home / "planted/.git")
        repository.outside(plant, cwd=home / "planted")
        assert "git cannot use" in repository.inside(f"cat {home}/project/.git/HEAD", cwd=home / "planted", code=1).stderr


@pytest.mark.parametrize("spell", [str.encode, lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode()], ids=["clean", "BOM and CRLF"])
def test_under_landlock_settings_are_read_without_their_keys(under_landlock, owner, spell):
    owner.write(".gitconfig", spell(f'[Include]\n\tPath = "sub/local"\n[core]\nexcludesFile = ~/ignored\n[url "https://me:{PRIZE}@git.test/"]\ninsteadOf = a:\n'))
    owner.write("sub/local", spell(f"{GITCONFIG}[github]\ntoken = {PRIZE}\n")), owner.write("ignored", "*.log\n")
    owner.write(".npmrc", spell(f"//registry.test/:_authToken={PRIZE}\nsave-prefix=~\n"))
    owner.write(".bashrc", f"export A_TOKEN={PRIZE}\n"), owner.write(".profile", "echo profile\n")
    done = owner.inside("git init -q; git config user.name; git check-ignore a.log; npm config get save-prefix; . ~/.profile; git config -l; "
                        "cat ~/.gitconfig ~/sub/local ~/.npmrc ~/.bashrc $TMPDIR/settings-* || true")
    assert done.stdout.startswith("Some One\na.log\n~\nprofile\n") and PRIZE not in done.stdout and "core.insteadof" not in done.stdout
    assert ".bashrc seems to hold a key, so the command cannot read it" in done.stderr


def test_gits_settings_hold_in_every_spelling_and_through_an_edit(in_each_sandbox, owner):
    owner.write(".gitconfig", b"# caf\xe9\n[include] path = ~/name # work\n[includeIf \"gitdir:~/\"]\npath = mail ; home\n")
    owner.write("name", "[user]\nname = Some One\n"), owner.write("mail", "[user] email = one@example.test\n")
    owner.write(".pip/pip.conf", f"[global]\nextra-index-url = https://me:{PRIZE}@a.test/\n  https://b.test/\n")
    script = "git init -q; echo; read edited; git config user.name; git config user.email; cat ${PIP_CONFIG_FILE:-~/.pip/pip.conf}"
    run = owner.start(owner.binary, "exec", owner.confine, "--", "sh", "-ec", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    run.stdout.readline(), owner.outside("git config --global alias.st status")
    seen = run.communicate("\n")[0]
    assert seen.startswith("Some One\none@example.test\n[global]\nextra-index-url =") and seen.endswith("\n  https://b.test/\n") and PRIZE not in seen


def test_a_key_in_the_repository_is_out_of_reach_from_each_of_its_directories(repository, home):
    repository.write("project/.env", f"SOME_TOKEN={PRIZE}\n")
    repository.outside(f"mkdir sub; git worktree add -q ../tree; git remote add origin https://me:{PRIZE}@git.test/a")
    for directory, file in [("project", ".env"), ("project/sub", ".env"), ("tree", ".git/config")]:
        done = repository.inside(f"cat {repository.project / file}", cwd=home / directory)
        assert done.stdout and PRIZE not in done.stdout + done.stderr
        refused = repository.run("exec", "--confine=landlock", "--", "true", cwd=home / directory, code=1).stderr
        assert f"project/{file}" in refused and PRIZE not in refused


@pytest.mark.parametrize("confine", ["--confine", "--confine=landlock"])
def test_cargo_fetches_builds_and_tests(warden, home, confine):
    toolchain = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    warden.env["PATH"] = f"{toolchain}/bin:/usr/bin:/bin"
    (home / ".cargo").mkdir(), (home / ".cargo/credentials.toml").write_text(f'[registry]\ntoken = "{PRIZE}"\n')
    (home / ".gitconfig").write_text(GITCONFIG), (home / "project").mkdir()
    subprocess.run("cargo new -q --lib library; cd library; git add .; git commit -qm a", shell=True, cwd=home, env=warden.env, check=True)
    script = f"cargo init -q; cargo add -q --git file://{home}/library library; cargo test -q >/dev/null; cargo run -q"
    done = warden.run("exec", confine, "--allow-read", home / "library", "--", "sh", "-ec", script, cwd=home / "project")
    assert done.stdout == "Hello, world!\n" and os.listdir(home / ".cargo") == ["credentials.toml"]


@pytest.mark.parametrize("landlock", [None, 6])
def test_npm_and_python_work(in_each_sandbox, owner, landlock):
    if landlock:
        owner.pretend_landlock(landlock)
    owner.write("project/tool/package.json", json.dumps({"name": "tool", "version": "1.0.0", "bin": "run.js"}))
    owner.write("project/tool/run.js", "#!/usr/bin/env node\nconsole.log(require('child_process').execSync('echo node').toString().trim())")
    owner.write("project/work.py", "import asyncio, multiprocessing, tempfile\ntempfile.TemporaryFile()\nasyncio.run(asyncio.sleep(0))\n"
                                   "print(multiprocessing.get_context('fork').Pool(2).map(abs, [-1]))")
    done = owner.inside("(npm init -y; npm pack ./tool; npm install --offline --no-audit tool-1.0.0.tgz) >/dev/null; npx --offline tool; "
                        "python3 -m venv .venv; .venv/bin/python work.py; left=$(mktemp -d); mkdir $left/b; chmod 500 $left; echo $left", env={"npm_config_update_notifier": "false"})
    node, pool, temporary = done.stdout.splitlines()
    assert (node, pool) == ("node", "[1]") and not os.path.exists(temporary) and not (owner.home / ".npm").exists()


def test_full_screen_programs_work_and_make_terminals_of_their_own(owner):
    program, *rest = owner.command("exec", "--confine", "--", "tmux", "new-session", "vim.tiny -u NONE note; stty size >size")
    screen = pexpect.spawn(program, rest, env={**owner.env, "TERM": "xterm", "SHELL": "/bin/sh"}, cwd=owner.project, encoding="utf-8", dimensions=(24, 80))
    screen.expect("note.*New")
    screen.setwinsize(41, 100)
    screen.expect(r"\[1;41r")
    screen.send("iwritten inside\x1b:wq\r")
    screen.expect(pexpect.EOF)
    assert (owner.project / "note").read_text() == "written inside\n" and (owner.project / "size").read_text() == "40 100\n"
    by_name = "import os; m, s = os.openpty(); os.write(os.open(os.ttyname(s), os.O_RDWR | os.O_NOCTTY), b'hi'); print(os.read(m, 9))"
    assert owner.inside(python(by_name)).stdout == "b'hi'\n"


def test_a_script_can_reopen_its_own_output(owner, home):
    assert owner.outside("mcp-warden exec --confine -- sh -c 'echo said >/dev/stderr; ! cat ~/log 2>&1' 2>~/log").returncode == 0
    assert (home / "log").read_text() == "said\n"


def test_flags_grant_reading_writing_and_a_socket(in_each_sandbox, owner, home):
    owner.write("docs/a", "text\n"), owner.write("out/a", "")
    flags = ["--allow-read", "../docs", "--allow-write", home / "out"]
    assert owner.inside("cat ~/docs/a; echo >~/out/b; ! (echo >~/docs/b)", *flags).stdout == "text\n" and (home / "out/b").exists()
    with serve_prize(str(home / "db.sock")):
        connect = python(f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('{home}/db.sock'); print(s.recv(99))")
        has_sockets = "none on this kernel" not in owner.inside("", "--dry-run").stdout
        assert (PRIZE in owner.inside(connect, "--allow-write", home / "db.sock", code=None).stdout) == has_sockets


def test_a_grant_that_holds_a_protected_path_is_refused_with_the_reason(owner, home):
    owner.write(".ssh/id", PRIZE), owner.write("dotfiles/bashrc", ""), owner.write("keys/id", PRIZE), owner.write("private/a", "")
    (home / ".bashrc").symlink_to("dotfiles/bashrc"), (home / ".ssh/linked").symlink_to("../keys/id"), (home / "alias").symlink_to(".ssh")
    (owner.project / "out").symlink_to("../private")
    for flag, path, reason in [
        ("--allow-read", "..", "it is your home directory"), ("--allow-read", "/", "it contains"), ("--allow-read", "../.config", "mcp-warden's store or config"),
        ("--allow-read", "../.ssh/id", ".ssh holds keys"), ("--allow-read", "../alias/", ".ssh holds keys"), ("--allow-read", "../keys", "linked, which holds keys"),
        ("--allow-write", "../dotfiles", ".bashrc, which decides what runs outside"), ("--allow-write", owner.binary.parent, "is mcp-warden itself"),
        ("--allow-write", "/run/docker.sock", "leads to programs outside"), ("--allow-write", "out", "a link that a confined command could have made"),
        ("--allow-read", "absent", "does not exist"),
    ]:
        assert reason in owner.inside("touch ran", flag, path, code=1).stderr
    assert "it is your home directory" in owner.inside("touch ran", cwd=home, code=1).stderr
    assert "decides what runs outside" in owner.inside("touch ran", cwd=home / "dotfiles", code=1).stderr
    assert not list(home.rglob("ran"))
    assert "--confine" in owner.run("exec", "--allow-read", "/opt", "--", "true", code=2).stderr


def test_path_and_the_command_open_nothing_that_is_protected_or_planted(in_each_sandbox, owner, home):
    owner.write("tools/hello", "#!/bin/sh\necho hello", 0o755), owner.write("tools/gnupg/key", PRIZE), owner.write("private/a", PRIZE)
    (owner.project / "bin").symlink_to("../private")
    owner.env.update(PATH=f"{home}/tools:{home}:{owner.project}/bin:/usr/bin:/bin", GNUPGHOME=str(home / "tools/gnupg"))
    assert owner.inside("hello").stdout == "hello\n"
    owner.assert_walled_off("cat ~/tools/gnupg/key", PRIZE), owner.assert_walled_off("cat ~/private/a", PRIZE)


def test_under_landlock_a_dry_run_prints_the_grants_and_changes_nothing(under_landlock, owner, home):
    owner.write(".claude.json", "{}")
    before = set(home.rglob("*"))
    printed = owner.run("exec", owner.confine, "--dry-run", "--only-presets", "--", "/somewhere/claude", cwd=owner.project, env={"A_TOKEN": PRIZE}).stdout
    written, _, rest = printed.partition("Can read:")
    assert "Profile: claude" in written and f"  {owner.project}\n" in written and f"  {home}/.claude\n" in written
    assert "  /usr\n" in rest and "A_TOKEN" in rest and "proxy's port alone" in rest and PRIZE not in printed and set(home.rglob("*")) == before
    assert f"  {home}/.gemini\n" in owner.inside("", "--dry-run", "--profile", "gemini").stdout
    assert "Profiles: claude, codex, gemini" in owner.inside("", "--profile", "Claude", code=1).stderr


def test_the_owners_profile_counts_only_while_it_is_sealed(owner, home):
    presets = owner.config.read_text()
    owner.write("notes/a", "text\n"), owner.write("more/a", "")

    def configure(**keys):
        owner.config.write_text(presets + table("[[profile]]", name="mine", commands=["sh"], **keys))
    configure(read=["~/notes"], write=["$STATE/"], watch=["$STATE/hook"], env={"STATE": "~/.mine"}, pass_env=["A_TOKEN"])
    assert "mcp-warden preset confirm" in owner.inside("true", code=1).stderr and "profile `mine` is new" in owner.run("doctor", code=None).stdout
    assert "Confirmed profile `mine`" in owner.run("preset", "confirm", "mine").stderr and owner.audit()[0]["action"] == "confirm_profile"
    done = owner.inside("cat ~/notes/a; echo $A_TOKEN; echo >$STATE/hook", env={"A_TOKEN": PRIZE})
    assert done.stdout == f"text\n{PRIZE}\n" and f"{home}/.mine/hook was set aside" in done.stderr
    configure(read=["~/notes", "~/more"])
    assert "new or changed" in owner.inside("true", code=1).stderr
    configure(read=["~/.aws"]), owner.run("preset", "confirm")
    assert "~/.aws of profile `mine` is refused" in owner.inside("true", code=1).stderr
    configure(reed=["~/notes"])
    assert "did you mean `read`" in owner.inside("true", "--profile", "mine", code=1).stderr
    assert "did you mean `read`" in owner.inside("true", code=1).stderr
    owner.run("audit", "verify")


def test_claudes_state_is_copied_without_its_keys_when_it_changes(in_each_sandbox, owner, home):
    servers = {"a": {"env": {"A_TOKEN": PRIZE, "MODE": "fast"}, "args": ["--api-key", PRIZE, f"--token={PRIZE}", "--port", "1"]}}
    owner.write(".claude.json", json.dumps({"primaryApiKey": "sk-ant-" + PRIZE, "mcpServers": servers, "firstTokenDate": "2026-01-02T03:04:05Z"}))

    backup = owner.write(".claude/backups/.claude.json.backup.1", (home / ".claude.json").read_text())

    def seen(then="true"):
        return owner.inside(f"cat $CLAUDE_CONFIG_DIR/.claude.json; {then}", "--profile", "claude").stdout
    first = seen(then="echo '{\"inside\": 1}' >$CLAUDE_CONFIG_DIR/.claude.json")
    assert PRIZE not in first and "2026-01-02" in first and json.loads(first)["mcpServers"]["a"] == {"env": {"A_TOKEN": "", "MODE": "fast"}, "args": ["--api-key", "", "", "--port", "1"]}
    assert "inside" in seen()
    owner.write(".claude.json", '{"later": 1}')
    assert "later" in seen(then=f"! grep -r {PRIZE} ~/.claude")
    # Landlock cannot hide the backup, so it is moved.
    assert PRIZE in (home / backup.name if owner.confine == "--confine=landlock" else backup).read_text()
    # A link that a run leaves does not get its target copied in.
    owner.write(".docker/config.json", json.dumps({"plain": PRIZE})), seen(then="ln -sf ~/.docker/config.json $CLAUDE_CONFIG_DIR/.claude.json")
    owner.run("preset", "set", "api", "env", '["ANTHROPIC_API_KEY"]')
    assert PRIZE not in owner.inside("cat $CLAUDE_CONFIG_DIR/.claude.json", "--profile", "claude", code=None).stdout
