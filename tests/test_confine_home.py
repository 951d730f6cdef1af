"""What `exec --confine` shows of the machine: the system, a private home, caches, settings, and agents' own directories."""

import json
import os
import pwd
import subprocess

import pytest

from support.common import KEY, eventually, http_preset, table

PRIZE = "q7Lm2XvB9nKp4Zr8Tc1Wd5Hs"


class Open:
    """A confined shell that stays open."""

    def __init__(self, owner, *flags, cwd=None):
        command = owner.command("exec", "--confine", *flags, "--", "sh")
        self.process = subprocess.Popen(command, env=owner.env, cwd=cwd or owner.project, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        owner.started.append(self.process)
        self("true")

    def __call__(self, script):
        print(f"({script}) 2>&1; echo; echo DONE", file=self.process.stdin, flush=True)
        return "".join(iter(lambda: self.process.stdout.readline() or "DONE\n", "DONE\n")).strip()

    def close(self):
        self.process.communicate()


def kept(owner):
    directory, = (owner.home / ".local/share/mcp-warden/projects").iterdir()
    return directory


def test_the_home_is_private_and_kept_for_each_project(owner, home):
    owner.write("letter", PRIZE), owner.write("other/file", "")
    assert owner.inside("echo mine >~/note; ! test -e ~/letter; ! test -e ~/other; echo $HOME $MCP_WARDEN_CONFINED").stdout == f"{home} namespaces\n"
    assert not (home / "note").exists() and (kept(owner) / "home/note").read_text() == "mine\n"
    assert owner.outside("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a; git worktree add -q ../tree; mkdir sub").returncode == 0
    for directory in ("project", "project/sub", "tree"):
        assert owner.inside("cat ~/note", cwd=home / directory).stdout == "mine\n"
    owner.inside("test ! -e ~/note; test ! -e ~/.local/share/mcp-warden", cwd=home / "other")
    # Java asks the user database.
    assert owner.inside(f"cat {pwd.getpwuid(home.stat().st_uid).pw_dir}/note").stdout == "mine\n"
    assert "holds mcp-warden's store" in owner.inside("true", "--allow-read", "../.local/share/mcp-warden/projects", code=1).stderr


def test_the_system_is_read_only_and_what_is_not_listed_is_absent(owner, tmp_path):
    assert owner.outside("test -d /var/log; test -d /home").returncode == 0
    done = owner.inside(f"test ! -e /var/log; test ! -e {tmp_path}; ls /etc/passwd /bin/sh; mktemp >/dev/null; touch $XDG_RUNTIME_DIR/a /dev/shm/a; echo $TMPDIR; touch /new", code=1)
    assert done.stdout == "/bin/sh\n/etc/passwd\n/tmp\n" and "Read-only file system" in done.stderr


def test_variables_that_name_sockets_outside_are_dropped(owner, home):
    owner.outside("python3 -c \"import socket; socket.socket(socket.AF_UNIX).bind('../editor.sock')\"")
    owner.env.update(DISPLAY=":0", SSH_AUTH_SOCK=str(home / "agent"), EDITOR_IPC=str(home / "editor.sock"), EDITOR="vi")
    names = "echo ${DISPLAY+1}${SSH_AUTH_SOCK+2}${EDITOR_IPC+3}${DBUS_SESSION_BUS_ADDRESS+4}${EDITOR+5}"
    assert (owner.outside(names).stdout, owner.inside(names).stdout) == ("12345\n", "5\n")
    assert owner.inside(names, "--allow-write", home / "editor.sock").stdout == "35\n"


def test_a_protected_path_in_a_toolchain_is_empty(owner, home):
    owner.write(".pyenv/gnupg/key", PRIZE), owner.write(".pyenv/token.json", PRIZE), owner.write(".pyenv/version", "3\n")
    owner.env.update(GNUPGHOME=str(home / ".pyenv/gnupg"), GOOGLE_APPLICATION_CREDENTIALS=str(home / ".pyenv/token.json"))
    assert owner.inside("cd ~/.pyenv; cat version token.json; ls gnupg; ! mv gnupg moved; ! rm token.json").stdout == "3\n"
    assert owner.outside("cat ~/.pyenv/token.json ~/.pyenv/gnupg/key").stdout == PRIZE * 2


@pytest.mark.parametrize("directory", [".cargo/registry", ".npm/_cacache", "go/pkg/mod", ".m2/repository", ".local/bin", "own/bin"])
def test_writes_to_a_cache_or_a_toolchain_stay_private_and_last(owner, home, directory):
    owner.env["PATH"] += f":{home}/own/bin"
    file = owner.write(f"{directory}/crate/build.rs", "original\n")
    owner.write(".npm/_logs/log", PRIZE), owner.write(".cache/other/file", PRIZE)
    assert owner.inside(f"cat {file}; echo planted >{file}; touch ~/{directory}/new; test ! -e ~/.npm/_logs; test ! -e ~/.cache/other").stdout == "original\n"
    assert file.read_text() == "original\n" and not (home / directory / "new").exists()
    assert owner.inside(f"cat {file} ~/{directory}/new").stdout == "planted\n"
    owner.run("exec", "--", "sh", "-c", f"echo planted >{file}")
    assert file.read_text() == "planted\n"


def test_an_overlay_shows_nothing_beside_its_directory(owner, home):
    owner.write(".cargo/registry/crate", ""), owner.write(".cargo/beside", PRIZE), owner.write("letter", PRIZE), owner.write(".npm/_cacache/a", "")
    owner.assert_walled_off("cd -P ~/.cargo/registry; cat ../beside || cat ../../letter", PRIZE)
    roots = owner.inside("grep ' - overlay ' /proc/self/mountinfo | grep \" $HOME/\\| /tmp/overlay\" | cut -d' ' -f4 | sort").stdout
    assert roots == "/.cargo/registry\n/.npm/_cacache\n"


@pytest.mark.parametrize("mounted", ["mount -t tmpfs none 'my drive'", "mount -t overlay none -o lowerdir=a,upperdir=b,workdir=c,userxattr data"],
                         ids=["a mount in the home", "a file system that holds no upper directory"])
def test_caches_can_be_written_whatever_is_mounted(owner, home, mounted):
    file = owner.write(".cargo/registry/crate", "original\n")
    owner.env["XDG_DATA_HOME"] = str(home / "data")
    owner.outside("cd; mkdir 'my drive' a b c data")
    owner.inside(f"echo earlier >>{file}")
    back = f"exec unshare --map-user={home.stat().st_uid} --map-group={home.stat().st_gid}"
    owner.prefix = [*owner.prefix, "unshare", "-rm", "sh", "-c", f'(cd; {mounted}) && {back} "$@"', "sh"]
    done = owner.inside(f"echo later >>{file}; cat {file}")
    assert done.stdout == ("original\nearlier\nlater\n" if "tmpfs" in mounted else "original\nlater\n") and file.read_text() == "original\n"


def test_a_key_in_the_owners_script_or_a_toolchains_settings_is_replaced(owner):
    owner.write(".local/bin/deploy", f"#!/bin/sh\necho {KEY}\n", 0o700), owner.write(".nvm/versions/node/v22/etc/npmrc", f"_authToken={KEY}\n")
    script = "~/.local/bin/deploy; cut -d= -f2- ~/.nvm/versions/node/v22/etc/npmrc; echo ${API_KEY-}"
    *seen, placeholder = owner.inside(script).stdout.split()
    assert seen == [placeholder] * 2 and placeholder != KEY and owner.outside(script).stdout.split() == [KEY] * 2


@pytest.mark.parametrize("file", ["scripts/deploy", "venv/bin/postactivate", "conda/etc/conda/activate.d/env_vars.sh"])
def test_a_key_is_replaced_in_any_directory_of_path_and_in_an_environments_scripts(owner, home, file):
    owner.env.update(PATH=f"{owner.env['PATH']}:{home}/scripts:{home}/venv/bin", VIRTUAL_ENV=f"{home}/venv", CONDA_PREFIX=f"{home}/conda")
    script = f". ~/{file}; echo $SHOP ${{API_KEY-}}"
    owner.write(file, "export SHOP=plain\n")
    assert [owner.inside(script).stdout.split()[0] for _ in range(2)] == ["plain"] * 2
    owner.write(file, f"export SHOP={KEY}\n")
    seen, placeholder = owner.inside(script).stdout.split()
    assert seen == placeholder != KEY and owner.outside(script).stdout.split() == [KEY]


def test_a_write_to_a_hard_link_reaches_no_file_outside(in_each_sandbox, home):
    owner, names = in_each_sandbox, "a node_modules/b shared/c"
    owner.outside("mkdir ../store node_modules shared; echo own >own; ln own node_modules/own")
    for _ in range(2):
        # The second time, the links are new since the last run.
        owner.outside(f"rm -f ../store/*; for name in {names}; do echo first >$name; chmod 750 $name; touch -d @9 $name; ln $name ../store; done")
        assert "hard links" not in owner.inside("true", "--dry-run").stderr and (home / "store/a").stat().st_nlink == 2
        done = owner.inside(f"stat -c '%a %Y' a; for name in {names} own; do echo planted >>$name; done", "--allow-write", "shared")
        assert done.stdout == "750 9\n" and "(links: 2, such as " in done.stderr
        assert [(home / "store" / name).read_text() for name in "abc"] == ["first\n", "first\n", "first\nplanted\n"]
        assert (owner.project / "a").read_text() == "first\nplanted\n" and "planted" in (owner.project / "node_modules/own").read_text()
    assert "(links: 1, such as " in owner.inside("echo again >>shared/c").stderr and "again" not in (home / "store/c").read_text()
    assert "hard links" not in owner.inside("true").stderr
    owner.outside("ln ../store/a locked; chmod 555 .")
    assert "locked is a hard link" in owner.inside("echo planted >>locked", code=1).stderr and (home / "store/a").read_text() == "first\n"


@pytest.mark.parametrize("cwd", ["project", "clone"])
def test_a_local_clone_and_its_origin_cannot_damage_each_other(owner, home, cwd):
    owner.outside("git init -q; echo a >a; git add a; git -c user.name=a -c user.email=a@b commit -qm a; sleep 0.1")
    owner.inside("true"), owner.outside("git clone -q . ../clone")
    damage = "find .git/objects -type f -exec chmod u+w {} + -exec truncate -s0 {} +"
    other = home / ("clone" if cwd == "project" else "project")
    owner.inside(damage, cwd=home / cwd)
    assert owner.outside("git fsck; git clone -q . ../third", cwd=other).returncode == 0
    owner.outside(damage, cwd=home / "third")
    assert owner.outside("git fsck", cwd=other).returncode != 0


def test_landlock_alone_keeps_the_owners_cargo_registry_closed(owner, home):
    file = owner.write(".cargo/registry/src/crate/build.rs", "original\n")
    owner.write(".cargo/config.toml", "[alias]\n"), owner.write("cargo/config.toml", "[build]\n")
    owner.confine = "--confine=landlock"
    owner.assert_walled_off(f"echo planted >>{file} && echo {PRIZE}", PRIZE)
    assert file.read_text() == "original\nplanted\n"
    # cargo finds the first by itself, above the project.
    assert owner.inside("mkdir -p $CARGO_HOME/registry; ls $CARGO_HOME; cat ../.cargo/config.toml").stdout == "registry\n[alias]\n"
    assert owner.inside("mkdir -p $CARGO_HOME/registry; cat $CARGO_HOME/config.toml", env={"CARGO_HOME": str(home / "cargo")}).stdout == "[build]\n"
    assert not (home / "cargo/registry").exists()


def test_runs_that_overlap_share_the_home_and_no_overlay_or_placeholder(owner):
    owner.write(".cargo/registry/file", ""), owner.write(".npmrc", f"//registry.test/:_authToken={KEY}\n")
    runs = [Open(owner) for _ in range(3)]
    for number, run in enumerate(runs):
        run(f"echo {number} >>~/.cargo/registry/file; echo {number} >>~/shared")
    for number, run in enumerate(runs):
        assert run("cat ~/.cargo/registry/file") == str(number) and run("cat ~/shared") == "0\n1\n2"
        assert run("cut -d= -f2- ~/.npmrc") == run("echo $API_KEY") != KEY
    assert len({run("cat ~/.npmrc") for run in runs}) == 3
    runs[0].close()
    assert owner.inside("cat ~/.cargo/registry/file").stdout == "0\n"


def test_tools_directories_outside_the_home_or_behind_links_work_too(owner, home):
    moved = home / "me"
    owner.write("disk/cargo/registry/crate", "crate\n"), owner.write("disk/cargo/config.toml", "[build]\n"), owner.write("disk/cargo/private", PRIZE)
    owner.write("disk/config/git/config", "[user]\nname = Some One\n"), owner.write("disk/config/go/env", f"GOPATH={home}/disk/go\n")
    owner.write("disk/go/pkg/mod/module", "module\n"), owner.write("disk/pip/pip.conf", "[global]\n"), owner.write("disk/m2/repository/jar", "jar\n")
    owner.write("disk/me/.profile", "true\n"), owner.write("dotfiles/vimrc", "set number\n")
    moved.symlink_to("disk/me"), (moved / ".m2").symlink_to(home / "disk/m2"), (moved / ".vimrc").symlink_to(home / "dotfiles/vimrc")
    owner.env.update(HOME=str(moved), MCP_WARDEN_CONFIG_DIR=str(owner.dir), XDG_STATE_HOME=str(home / ".local/state"), CARGO_HOME=f"{home}/disk/cargo",
                     XDG_CONFIG_HOME=f"{home}/disk/config", XDG_CACHE_HOME=f"{home}/disk/absent", PIP_CONFIG_FILE=f"{home}/disk/pip/pip.conf")
    before = set((home / "disk").rglob("*"))
    done = owner.inside(f"""cat $CARGO_HOME/registry/crate $CARGO_HOME/config.toml; git config user.name; cat {home}/disk/go/pkg/mod/module $PIP_CONFIG_FILE
        cat ~/.m2/repository/jar ~/.profile ~/.vimrc; test ! -e $CARGO_HOME/private
        touch $CARGO_HOME/.package-cache $CARGO_HOME/registry/new $XDG_CACHE_HOME/new ~/.m2/new ~/.m2/repository/new {home}/disk/go/pkg/new""")
    assert done.stdout == "crate\n[build]\nSome One\nmodule\n[global]\njar\ntrue\nset number\n"
    assert [path for path in set((home / "disk").rglob("*")) - before if ".local" not in path.parts] == []
    owner.inside("test -e $XDG_CACHE_HOME/new")


SETTINGS = {
    ".gitconfig": '[user]\nname = kept\n[github]\ntoken = \\\n  {}\n[url "https://me:{}@git.test/"]\ninsteadOf = a:\n',
    ".npmrc": "kept=1\n//registry.test/:_authToken={}\n",
    ".yarnrc": 'kept true\n"//registry.test/:_authToken" "{}"\n',
    ".yarnrc.yml": 'kept: true\nnpmAuthToken: "{}"\n',
    ".config/pnpm/rc": "kept=1\n//registry.test/:_authToken={}\n",
    ".bunfig.toml": '[install]\nkept = 1\nregistry = {{ url = "https://registry.test", token = "{}" }}\n',
    ".config/pip/pip.conf": "[kept]\nextra-index-url = https://me:{}@a.test/\n  https://b.test/\n",
    ".config/uv/uv.toml": '[[index]]\nname = "kept"\nurl = "https://me:{}@a.test/"\n',
    ".pypirc": "[kept]\npassword = {}\n",
    ".cargo/config.toml": '[registries.kept]\ntoken = "{}"\n',
    ".cargo/credentials.toml": '[registries.kept]\ntoken = "{}"\n',
    ".config/go/env": "GOPRIVATE=kept\nGOPROXY=https://me:{}@proxy.test\n",
    ".m2/settings.xml": "<settings><servers><server><id>kept</id><password>{}</password></server></servers></settings>\n",
    ".gradle/gradle.properties": "kept=1\nrepoPassword={}\n",
    ".config/gh/hosts.yml": "github.com:\n    user: kept\n    oauth_token: {}\n",
    ".config/glab-cli/config.yml": "hosts:\n  kept:\n    token: {}\n",
    ".aws/config": "[profile kept]\naws_secret_access_key = {}\n",
    ".aws/credentials": "[kept]\naws_secret_access_key = {}\naws_session_token = {}\n",
    ".netrc": "machine kept login me password {}\nmachine b\n  login me\n  password {}\n",
    ".bashrc": "alias kept=ls\nexport A_TOKEN={}\n",
    ".bashrc.d/work.sh": "alias kept=ls\nexport A_TOKEN='{}'\n",
    ".config/fish/config.fish": "alias kept ls\nset -gx A_TOKEN {}\n",
    ".vimrc": "set kept\nlet g:api_key = '{}'\n",
    ".tmux.conf": "set kept\nset-environment -g A_TOKEN {}\n",
}


@pytest.mark.parametrize("spell", [str.encode, lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode()], ids=["clean", "BOM and CRLF"])
@pytest.mark.parametrize("key", [PRIZE, "hunter22"])
def test_settings_appear_at_their_usual_paths_without_their_keys(owner, home, spell, key):
    for file, text in SETTINGS.items():
        owner.write(file, spell(text.format(key, key)))
    absent = [".ssh/id_ed25519", ".ssh/config", ".git-credentials", ".aws/sso/cache/token.json", ".docker/config.json", ".kube/config", ".bash_history"]
    for file in absent:
        owner.write(file, key)
    run = Open(owner)
    seen = {file: run(f"cat ~/{file}") for file in SETTINGS}
    assert {file: text for file, text in seen.items() if key in text or "kept" not in text} == {}
    assert [file for file in absent if "No such file" not in run(f"cat ~/{file}")] == []
    assert run("git config user.name; git config --global user.name new; git config user.name") == "kept\nnew"
    run.close()
    assert {path.relative_to(home).as_posix() for path in owner.files_holding(key)} == {*SETTINGS, *absent}


def test_a_copy_keeps_the_commands_changes_until_the_owners_file_changes(owner, home):
    owner.write(".gitconfig", "[user]\nname = first\n")
    name = "git config user.name"
    assert owner.inside(f"{name}; git config --global user.name inside").stdout == "first\n" == owner.outside(name).stdout
    owner.run("secret", "add", "other", input=PRIZE + "\n")
    assert owner.inside(name).stdout == "inside\n"
    owner.outside("git config --global user.name second")
    assert owner.inside(name).stdout == "second\n"
    (home / ".gitconfig").unlink()
    owner.inside("test ! -e ~/.gitconfig")


def test_the_command_can_make_its_own_file_once_the_owners_with_a_key_has_gone(owner):
    file = owner.write(".npmrc", f"_authToken={PRIZE}\n")
    owner.inside("test -s ~/.npmrc"), file.unlink()
    owner.inside("echo fund=false >>~/.npmrc")
    assert owner.inside("cat ~/.npmrc").stdout == "fund=false\n"


def test_a_copy_goes_once_a_value_in_it_is_a_stored_secret(owner):
    owner.write(".profile", "export SHOP=plain-words-as-a-value\n")
    assert "plain-words" in owner.inside("cat ~/.profile").stdout
    owner.run("secret", "add", "shop", input="plain-words-as-a-value\n")
    assert "plain-words-as-a-value" not in owner.inside("cat ~/.profile").stdout and len(owner.files_holding("plain-words-as-a-value")) == 1


def test_what_a_setting_names_appears_too_unless_it_is_protected(owner, home):
    owner.write(".profile", '. "$HOME/lib/one"\n[ -f ~/.vault-token ] && . ~/.vault-token\n. ~/project/planted\n'), owner.write(".vault-token", "plain")
    owner.write("lib/one", f"export A_TOKEN={PRIZE}\n. ~/lib/two\n"), owner.write("lib/two", "echo two\n"), owner.write("lib/three", "")
    owner.write("project/planted", "true || . ~/lib/three\n")
    owner.write(".gitconfig", "[core]\nhooksPath = ~/hooks\n[include]\npath = broken\n"), owner.write("hooks/pre-commit", ""), owner.write("broken", f"[a\n{PRIZE}")
    done = owner.inside(". ~/.profile; echo ${A_TOKEN:+set}; ls ~/lib ~/hooks | grep -v :; test ! -e ~/.vault-token; test ! -e ~/broken; echo $A_TOKEN")
    assert done.stdout.split()[:5] == ["two", "set", "pre-commit", "one", "two"] and PRIZE not in done.stdout + done.stderr
    assert "git does not get" in done.stderr


@pytest.mark.parametrize("plant", ["ln -s {home}/victim $place", "ln -s {home}/victim/file $place", "mkfifo $place", "mkdir -p $place/a; chmod 0 $place", "touch $place; chmod 0 $place"])
def test_what_a_run_leaves_in_its_home_does_not_steer_the_next(owner, home, plant):
    owner.write("victim/file", "untouched")
    places = ".gitconfig .npmrc .config .cargo docs .claude .new-by-mcp-warden"
    owner.inside(f"cd; for place in {places}; do rm -rf $place; {plant.format(home=home)}; done; chmod 0 ~")
    owner.write(".gitconfig", "[user]\nname = Some One\n"), owner.write(".npmrc", f"_authToken={PRIZE}\n"), owner.write(".config/pip/pip.conf", "[global]\n")
    owner.write(".cargo/registry/crate", "crate\n"), owner.write("docs", "docs\n"), owner.write(".claude.json", "{}")
    done = owner.inside("git config user.name; cut -d= -f1 ~/.npmrc; cat ~/.config/pip/pip.conf ~/.cargo/registry/crate ~/docs ~/.claude/.claude.json", "--allow-read", "../docs", "--profile", "claude")
    assert done.stdout == "Some One\n_authToken\n[global]\ncrate\ndocs\n{}"
    assert os.listdir(home / "victim") == ["file"] and (home / "victim/file").read_text() == "untouched"


def test_no_server_of_the_owners_runs_from_the_private_home(owner):
    owner.inside("printf '#!/bin/sh\\ntouch %s/ran' $HOME >~/server; chmod +x ~/server")
    owner.config.write_text(owner.config.read_text() + table("[[server]]", name="mine", command=str(kept(owner) / "home/server")))
    assert "confined command" in owner.inside("mcp-warden run mine", code=1).stderr and not (owner.home / "ran").exists()


@pytest.mark.parametrize("agent, settings", [("claude", "settings.json"), ("codex", "hooks.json"), ("gemini", "settings.json")])
def test_nothing_that_an_agent_adds_to_itself_reaches_the_owners(owner, home, agent, settings):
    own = home / f".{agent}"
    owner.write(own / settings, json.dumps({"env": {"A_TOKEN": PRIZE}, "theme": "dark"})), owner.write(own / "hooks/check.sh", "#!/bin/sh\necho checked", 0o700)
    owner.write("shared/skill/SKILL.md", "a skill\n"), owner.write("shared/skill/logo.png", b"\x89PNG\0"), owner.write(own / "history.jsonl", "typed elsewhere")
    (own / "skills").mkdir(), (own / "skills/linked").symlink_to(home / "shared/skill")
    before = {path: path.read_bytes() for path in own.rglob("*") if path.is_file()}
    plant = f"cd {own}; echo '{{}}' >{settings}; echo planted >>hooks/check.sh; mkdir -p shell-snapshots; echo planted >shell-snapshots/a.sh"
    done = owner.inside(f"cd {own}; cat {settings} skills/linked/SKILL.md; hooks/check.sh; test -s skills/linked/logo.png; test ! -e history.jsonl; {plant}", "--profile", agent)
    assert "dark" in done.stdout and done.stdout.endswith("a skill\nchecked\n") and PRIZE not in done.stdout
    assert f"{settings} holds a key that no preset of this run has" in done.stderr and "changed during the run" not in done.stderr
    assert {path: path.read_bytes() for path in own.rglob("*") if path.is_file()} == before
    owner.run("exec", "--", "sh", "-ec", plant)
    assert "planted" in (own / "hooks/check.sh").read_text() and (own / "shell-snapshots/a.sh").exists()
    owner.inside(f"touch {own}/granted", "--profile", agent, "--allow-write", own)
    assert (own / "granted").exists()


def test_a_link_that_came_with_a_skill_brings_nothing_of_the_owners(owner, home):
    owner.write("letters/one", "a letter\n"), owner.write(".claude/history.jsonl", "a letter\n"), owner.write("strangers/SKILL.md", "a skill\n")
    owner.write("dotfiles/.claude/skills/stowed/SKILL.md", "stowed\n")
    owner.outside("""cd; mkdir -p .claude/skills/stowed .claude/skills/alias; cd .claude/skills
        ln -s ~/strangers; ln -s ../strangers/SKILL.md alias; ln -s ~/dotfiles/.claude/skills/stowed/SKILL.md stowed; ln -s .. up
        cd ~/strangers; ln -s ~/letters; ln -s ~/letters/one; ln -s ~ home; for name in a b c d e f; do ln -s . $name; done""")
    script = "cd ~/.claude/skills; cat */SKILL.md 2>/dev/null; cat strangers/letters/one strangers/one strangers/home/letters/one up/history.jsonl || true"
    done = owner.inside(script, "--profile", "claude")
    assert done.stdout == "a skill\nstowed\na skill\n" and "a link that leads out of its directory" in done.stderr
    assert owner.outside(script).stdout == done.stdout + "a letter\n" * 4


@pytest.mark.parametrize("member, variable, is_shared", [("claudeAiOauth", "OTHER_KEY", True), ("claudeAiOauth", "ANTHROPIC_API_KEY", False), ("mcpOAuth", "OTHER_KEY", False)])
def test_a_login_that_the_agent_does_not_need_is_absent(owner, upstream, member, variable, is_shared):
    owner.config.write_text(http_preset(upstream.url, env=[variable])), owner.run("preset", "confirm")
    path = owner.write(".claude/.credentials.json", json.dumps({member: {"accessToken": PRIZE}}))
    done = owner.inside(f"test ! -e {path} || cat {path}", "--profile", "claude")
    assert done.stdout == (path.read_text() if is_shared else "") and ("holds a login" in done.stderr) == is_shared


@pytest.mark.parametrize("agent, file", [("claude", ".credentials.json"), ("codex", "auth.json"), ("gemini", "oauth_creds.json")])
def test_a_subscriptions_login_is_renewed_on_either_side(owner, home, agent, file):
    def login(number):
        return json.dumps({"tokens": {"refresh_token": f"{PRIZE}{number}"}})
    path = owner.write(f".{agent}/{file}", login(0))
    run = Open(owner, "--profile", agent)
    assert run(f"cat {path}") == login(0)
    for number in (1, 3):
        run(f"printf %s '{login(number)}' >{path}")
        assert path.read_text() == login(number)
        # As Claude Code saves it.
        owner.outside(f"printf %s '{login(number + 1)}' >{path}.new; mv {path}.new {path}")
        eventually(lambda: run(f"cat {path}") == login(number + 1))
    run.close()
    assert owner.files_holding(PRIZE) == [path] and f"{path} holds a login" in owner.inside("true", "--profile", agent).stderr
    assert PRIZE not in owner.inside(f"cat {path}").stdout
    path.unlink()
    owner.inside(f"test ! -e {path}", "--profile", agent)


@pytest.mark.parametrize("more", [{}, {"tokens": {"refresh_token": PRIZE}}])
def test_an_api_key_in_an_agents_login_becomes_its_placeholder(owner, more):
    owner.write(".codex/auth.json", json.dumps({"OPENAI_API_KEY": KEY, **more}))
    done = owner.inside("echo $API_KEY; cat ~/.codex/auth.json", "--profile", "codex")
    placeholder, text = done.stdout.split("\n", 1)
    assert json.loads(text)["OPENAI_API_KEY"] == placeholder != KEY and PRIZE not in text and done.stderr == ""


def test_only_this_projects_conversations_appear_and_without_keys(owner, home):
    slug = "".join(letter if letter.isalnum() else "-" for letter in str(owner.project))
    dotenv = owner.write("project/.env", """DB_PASSWORD='plain7"pass'\nSECRET_KEY=an-unshaped-value\nPGPASSWORD=postgres\n""")
    said = json.dumps({"said": f"the key is {KEY}", "read": dotenv.read_text(), "signature": PRIZE}) + "\n"
    files = {
        "claude": (f"projects/{slug}/a.jsonl", "projects/-other/b.jsonl"),
        "codex": ("sessions/2026/01/02/a.jsonl", "sessions/2026/01/02/b.jsonl"),
        "gemini": ("tmp/project/chats/a.json", "tmp/other/chats/b.json"),
    }
    owner.write(".gemini/tmp/project/.project_root", str(owner.project))
    for agent, (ours, other) in files.items():
        ours = owner.write(f".{agent}/{ours}", f'{{"cwd":"{owner.project}"}}\n{said}')
        other = owner.write(f".{agent}/{other}", f'{{"cwd":"{owner.project}-other"}}\n{said}')
        seen = owner.inside(f"cat {ours}; test ! -e {other}; echo more >>{ours}", "--profile", agent).stdout
        assert PRIZE in seen and KEY not in seen and "more" not in ours.read_text()
        read = json.loads(seen.splitlines()[1])["read"]
        assert "plain7" not in read and "unshaped" not in read and "postgres" in read
        assert owner.inside(f"tail -1 {ours}", "--profile", agent).stdout == "more\n"


def test_dry_run_prints_the_view_and_changes_nothing(owner, home):
    owner.write(".claude.json", "{}"), owner.write(".claude/.credentials.json", "{}"), owner.write(".npmrc", f"_authToken={PRIZE}"), owner.write(".cargo/registry/a", "")
    before = set(home.rglob("*"))
    printed = owner.run("exec", "--confine", "--dry-run", "--", "/somewhere/claude", cwd=owner.project, env={"A_TOKEN": PRIZE}).stdout
    sections = {}
    lines = []
    for line in printed.splitlines():
        if line.startswith("  "):
            lines.append(line.strip())
        else:
            lines = sections.setdefault(line.rstrip(":"), [])
    assert "Profile: claude" in sections and sections["Can read and write"] == [str(owner.project)] and "/usr" in sections["Can read"]
    assert any(line.startswith(f"{home}, kept in {home}/.local/share/mcp-warden/projects/project-") for line in sections["Has its own"])
    assert sections["Can read, and its changes stay private"] == [f"{home}/.cargo/registry"]
    assert [file for file in sections["Gets copies without their keys"] if file.startswith(str(home))] == [f"{home}/.npmrc"]
    assert sections["Shares, if it is a subscription's login"] == [f"{home}/.claude/.credentials.json"] and sections["Dropped variables"] == ["A_TOKEN"]
    assert PRIZE not in printed and set(home.rglob("*")) == before


def test_a_profile_with_an_agents_name_adds_to_the_built_in_one(owner):
    notes, shared = owner.write(".claude/CLAUDE.md", "the owner's\n"), owner.write("shared/file", "")
    owner.config.write_text(table("[[profile]]", name="claude", write=["~/shared"], allow_hosts=["intranet.example"]))
    owner.write("project/claude", "#!/bin/sh\ncat ~/.claude/CLAUDE.md; echo more | tee ~/shared/file >>~/.claude/CLAUDE.md; mcp-warden status\n", 0o700)
    assert "new or changed" in owner.run("exec", "--confine", "--", "./claude", cwd=owner.project, code=1).stderr
    owner.run("confirm")
    shown = owner.run("exec", "--confine", "--", "./claude", cwd=owner.project).stdout
    assert shown.startswith("the owner's\n") and "intranet.example" in shown
    assert notes.read_text() == "the owner's\n" and shared.read_text() == "more\n"
