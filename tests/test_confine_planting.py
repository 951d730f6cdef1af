"""A confined command can plant nothing that later runs by itself, and git still works for it."""

import fcntl
import json
import os
import subprocess
import time

import pytest

from support.common import table

GITCONFIG = "[user]\nname = Some One\nemail = one@example.test\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n"
TOKEN = "ghp_Zk3vQ8wX1mN5bT7yR2cL9pD4sH6jF0aGuE3i"
# What each planted thing does when it runs. Inside, the file lands in a home that is private, or cannot be written.
PAYLOAD = "touch ~/ran"
BOTH = pytest.mark.parametrize("confine", ["--confine", "--confine=landlock"])


def script(path):
    return f"mkdir -p $(dirname {path}); printf '#!/bin/sh\\n{PAYLOAD}\\n' >{path}; chmod +x {path}"


def monitor(config):
    return f"git config -f {config} core.fsmonitor '{PAYLOAD}; false'"


@pytest.fixture
def owner(owner):
    owner.write(".gitconfig", GITCONFIG)
    outside(owner, "git init -q; echo a >file; git add file; git commit -qm first")
    return owner


def outside(owner, script):
    done = owner.outside(script)
    assert done.returncode == 0, done
    return done.stdout


def run(owner, script, confine="--confine", *flags, **options):
    return owner.run("exec", confine, *flags, "--", "sh", "-ec", script, **{"cwd": owner.project, **options})


def start(owner, script, confine="--confine", **popen):
    """Returns once the script has printed a line."""
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    process = owner.start(owner.binary, "exec", confine, "--", "sh", "-ec", script, **{**pipes, **popen})
    assert process.stdout.readline()
    return process


def finish(process):
    said = process.communicate("\n", timeout=60)
    assert process.returncode == 0, said
    return said


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def runs(owner, trigger):
    (owner.home / "ran").unlink(missing_ok=True)
    owner.outside(trigger)
    return (owner.home / "ran").exists()


def logged(owner, kind):
    return [json.dumps(row) for row in owner.audit() if row.get("method") == kind]


COMMIT = "git commit -qm a --allow-empty"
BARE_AT = "cp -r .git/objects .git/refs .git/HEAD {0}; printf '[core]\\nrepositoryformatversion=0\\nbare=false\\nworktree=.\\n' >{0}/config; "
TASKS = json.dumps({"tasks": [{"command": "${workspaceFolder}/tools/open", "runOptions": {"runOn": "folderOpen"}}]})
# What the owner has, what the command does, and what the owner does afterwards.
PLANTS = {
    "hook": ("", script(".git/hooks/pre-commit"), COMMIT),
    "hooks without a directory": ("rm -r .git/hooks", script(".git/hooks/pre-commit"), COMMIT),
    "config": ("", monitor(".git/config"), "git status"),
    "config in another spelling": ("", f"printf '[a][CORE] fsMon' >>.git/config; printf 'itor = \"{PAYLOAD}\"\\n' >>.git/config", "git status"),
    "hooksPath": ("git config --global core.hooksPath tools/hooks", script("tools/hooks/pre-commit"), COMMIT),
    "include": ("git config include.path ../shared", monitor("shared"), "git status"),
    "worktree's config": ("", f"git config extensions.worktreeConfig true; {monitor('.git/config.worktree')}", "git status"),
    "commondir": ("", f"mkdir .git/x; {BARE_AT.format('.git/x')}{monitor('.git/x/config')}; echo x >.git/commondir", "git status"),
    "submodule": ("git clone -q . ../lib; git submodule add -q ../lib", monitor(".git/modules/lib/config"), "git status"),
    "new repository": ("", f"git init -q a/b; {monitor('a/b/.git/config')}", "git -C a/b status"),
    "new repository's hook": ("", f"git init -q a; {script('a/.git/hooks/pre-commit')}", f"cd a; {COMMIT}"),
    "inner repository": ("git init -q a", monitor("a/.git/config"), "git -C a status"),
    "repository at the top": ("", f"{BARE_AT.format('.')}{monitor('config')}; rm .git/HEAD", "git status"),
    "renamed bare repository": (f"git init -q --bare old; {monitor('old/config')}; git -C old config core.bare false", "mkdir sub; mv old sub/.git", "git -C sub status"),
    "closed directory": ("", f"git init -q a/b; {monitor('a/b/.git/config')}; chmod 500 a/b/.git; chmod 100 a/b a", "git -C a/b status"),
    "git file": ("", f"git init -q --separate-git-dir .git/objects/x a; {monitor('.git/objects/x/config')}", "git -C a status"),
    "linked config": ("", f"git init -q a; mv a/.git/config c; {monitor('c')}; ln -s ../../c a/.git/config", "git -C a status"),
    "script of a hook": ("printf '#!/bin/sh\\nsh lint\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; touch lint; git add lint; git commit -qm b", script("lint"), COMMIT),
    "script of .envrc": ("echo '. ./tools/env' >.envrc", script("tools/env"), ". ./.envrc"),
    "script of a task": (f"mkdir .vscode tools; echo '{TASKS}' >.vscode/tasks.json; touch tools/open; chmod +x tools/open; git add .; git commit -qm b", f"mv tools old; {script('tools/open')}", "tools/open"),
    "new .envrc": ("", script("deep/er/.envrc"), ". deep/er/.envrc"),
    "linked directory": ("", f"{script('x/hooks/a')}; ln -s x .claude", ".claude/hooks/a"),
    "remote": ("", f"git init -q --bare r; {script('r/hooks/pre-receive')}; git remote add origin ./r", "git push origin main"),
    "linked remote": (f"git init -q --bare ../r; {script('../r/hooks/pre-receive')}; git remote add origin ./r", "ln -s ../r r", "git push origin main"),
    "git file as a remote": (f"git init -q --bare ../r; {script('../r/hooks/pre-receive')}", "echo 'gitdir: ../r' >r; git remote add origin ./r", "git push origin main"),
    "remote in a file": (f"git init -q --bare ../r; {script('../r/hooks/pre-receive')}", "mkdir .git/remotes; echo 'URL: ../r' >.git/remotes/origin", "git push origin main"),
    "half-done rebase": (COMMIT, f"GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~ -x '{PAYLOAD}'", "git rebase --continue"),
    "linked skill": ("", f"mkdir -p .claude/skills; {script('x/run')}; ln -s ../../x .claude/skills/a; ln -s ../../x .claude/skills/b.untrusted", "for a in .claude/skills/*/run; do $a; done"),
    "skill named as packages": ("", script(".claude/skills/node_modules/SKILL.md"), ".claude/skills/*/SKILL.md"),
    "lefthook's other names": ("", f"{script('lefthook-local.yml')}; {script('.config/lefthook.toml')}", "./lefthook-local.yml; .config/lefthook.toml"),
    "moved hooks": (f"git config core.hooksPath tools/hooks; {script('x/hooks/pre-commit')}", "git config user.name Me; mv x tools", COMMIT),
    "very deep repository": ("", f"deep=$(printf '%0240d/' $(seq 15)); git init -q $deep; ln -s $deep a; {monitor('a/.git/config')}", "git -C a status"),
    "new commit": ("", f"{script('.envrc')}; git add .envrc; git commit -qm b", ". ./.envrc"),
}


@pytest.mark.parametrize("name", PLANTS)
def test_what_is_planted_runs_only_without_the_sandbox(owner, home, name):
    has, plant, trigger = PLANTS[name]
    outside(owner, f"{has or ':'}; cp -a . ../clean")
    for confine in ["--confine", "--confine=landlock"]:
        assert "can run code outside" in run(owner, plant, confine, code=None if name == "commondir" else 0).stderr, confine
        assert not runs(owner, trigger), confine
        outside(owner, "git log -1; cd ..; chmod -R u+rwx project; rm -r project; cp -a clean project")
    assert logged(owner, "made_inert") or logged(owner, "setting_dropped")
    outside(owner, plant)
    assert runs(owner, trigger)


def test_hooks_and_config_are_safe_while_the_command_runs(owner):
    outside(owner, "echo true >.envrc; git worktree add -q ../tree")
    process = start(owner, f"""{script('.git/hooks/pre-commit')}; {monitor('.git/config')}
        git config extensions.worktreeConfig true; git config pull.ff only; {monitor('.git/config.worktree')}
        for attack in 'echo >.envrc' 'rm .envrc' 'mv .git old' 'mv .git/hooks old' 'rm .git/config' 'echo >.git/worktrees/tree/commondir'; do
            if sh -c "$attack" 2>/dev/null; then exit 1; fi
        done; echo; read go""")
    config = owner.project / ".git/config"
    soon(lambda: "ff = only" in config.read_text())
    assert "worktreeconfig" not in config.read_text() and not runs(owner, f"git status; {COMMIT}")
    assert "core.fsmonitor" in finish(process)[1]
    assert "worktreeconfig" in config.read_text() and not runs(owner, "git status")


def test_a_command_that_keeps_redirecting_the_repository_is_ended(owner):
    process = start(owner, "echo; while :; do echo x >.git/commondir; rm -f .git/commondir; sleep 0.01; done")
    assert "the command was ended" in process.communicate(timeout=60)[1] and process.returncode != 0
    assert outside(owner, "git status --short") == ""


@BOTH
def test_the_owner_is_told_during_the_run_of_a_change_that_is_in_force(owner, confine):
    outside(owner, """mkdir .vscode; echo {} | tee .envrc >.vscode/tasks.json; git add .; git commit -qm b
        git checkout -qb two; echo : >.envrc; git commit -qam c; git checkout -q main""")
    process = start(owner, "git checkout -q two; echo [] | tee .mcp.json .vscode/mcp.json >.vscode/tasks.json; echo; read go", confine)
    named = {process.stderr.readline().split(" has changed, and can run code")[0].split("project/")[1] for _ in range(3)}
    assert named == {".mcp.json", ".vscode/mcp.json", ".vscode/tasks.json"}
    said = finish(process)[1]
    assert "has changed" not in said and ".envrc" not in said and len(logged(owner, "changed")) == 3
    assert sum("project/.mcp.json has changed, and can run code" in row for row in logged(owner, "changed")) == 1


@BOTH
def test_a_new_remote_does_not_take_over_a_branch_that_has_an_upstream(owner, confine):
    outside(owner, "git init -q --bare ../bare; git remote add origin ../bare; git push -qu origin main")
    work = "git init -q --bare other; git remote add other ./other; git branch topic; git push -qu other main topic"
    assert "branch.main.remote" in run(owner, work, confine).stderr
    assert outside(owner, "git config branch.main.remote; git config branch.topic.remote") == "origin\nother\n"


def test_the_real_config_is_never_uncovered_by_a_setting_that_is_passed_on(owner):
    config = owner.project / ".git/config"
    inode = config.stat().st_ino
    run(owner, "for n in $(seq 50); do git config user.name a$n; test -L .git/config; done")
    assert config.stat().st_ino == inode and outside(owner, "git config user.name") == "a50\n"
    assert len(logged(owner, "setting_passed_on")) == 1


@BOTH
def test_push_and_remote_add_reach_the_real_config_with_no_warning(owner, home, confine):
    outside(owner, "git init -q --bare ../bare")
    work = f"git remote add origin {home}/bare; git remote add fork git@git.test:me/a.git; git push -qu origin main"
    assert run(owner, work, confine, "--allow-write", home / "bare").stderr == ""
    assert outside(owner, "git rev-parse --abbrev-ref @{u}; git remote get-url fork; git status --short") == "origin/main\ngit@git.test:me/a.git\n"
    said = run(owner, "git remote set-url origin https://other.test/a; git remote remove fork; git config pull.rebase true", confine).stderr
    assert said.count("remote.origin.url") == 1
    assert outside(owner, "git remote get-url origin; git remote; git config pull.rebase") == f"{home}/bare\nfork\norigin\ntrue\n"


def test_both_sides_changes_to_the_config_are_merged_at_once_and_no_key_crosses(owner):
    url = f"https://me:{TOKEN}@git.test/a"
    outside(owner, f"git remote add origin {url}; echo '# mine' >>.git/config")
    process = start(owner, """git config branch.main.remote origin; git config alias.mine status; git remote add copy $(git remote get-url origin)
        git config user.name $API_KEY; echo; read go
        for n in $(seq 300); do git config owner.says >/dev/null && break; sleep 0.1; done; git config owner.says; git mine -s; cat .git/config; git config pull.ff only""")
    soon(lambda: "[branch" in (owner.project / ".git/config").read_text() and not (owner.project / ".git/config.lock").exists())
    soon(lambda: owner.outside("git config owner.says hello").returncode == 0)
    seen, said = finish(process)
    assert seen.startswith("hello\n") and TOKEN not in seen + said and "alias.mine, remote.copy.fetch, remote.copy.url, user.name" in said
    real = (owner.project / ".git/config").read_text()
    assert real.count("git.test") == 1 and url in real and "# mine" in real and "hello" in real and "ff = only" in real and "name" not in real


@pytest.mark.parametrize("damage", ["echo '[oops' >>$copy", "rm $copy; mkfifo $copy", "ln -sf ~/other $copy",
                                    # `exec` holds that lock for a moment to pass the first setting on, and then removes it.
                                    "git config user.name a; until (set -C; : >.git/config.lock) 2>/dev/null; do :; done; git config user.name b"])
def test_a_damaged_copy_of_the_config_is_reported_and_harms_nothing(owner, damage):
    owner.write("other", "[user]\nemail = private@example.test\n")
    assert "did not get the command's settings" in run(owner, f"copy=$(readlink .git/config); {damage}").stderr
    assert outside(owner, "git status --short; git config user.email") == "one@example.test\n"


@BOTH
def test_checkout_stash_and_worktrees_meet_tracked_files_with_no_warning(owner, confine):
    outside(owner, """mkdir .vscode .husky; echo 'sh a.sh' | tee .envrc >.husky/pre-commit; touch a.sh; echo {} >.vscode/tasks.json; git add .; git commit -qm one
        git checkout -qb two; echo : | tee -a .envrc a.sh >>.husky/pre-commit; git rm -qr .vscode; git commit -qam two; git checkout -q main; git gc -q""")
    for work in ["git checkout -q two", "echo >>.envrc; git stash -q; git checkout -q main", "git merge -q two; git worktree add -q trees/a HEAD~",
                 "git -C trees/a checkout -q two; git worktree remove trees/a"]:
        assert run(owner, work, confine).stderr == "", work
        assert outside(owner, "git status --short -uno") == "", work
    assert not list(owner.project.rglob("*.untrusted"))


def test_a_commit_of_an_earlier_run_or_a_forged_object_is_not_trusted(owner):
    run(owner, f"git checkout -qb later; {script('.envrc')}; git add .envrc; git commit -qm b; git checkout -q main")
    assert "set aside" in run(owner, "git checkout -q later").stderr and not runs(owner, ". ./.envrc")
    outside(owner, "git checkout -qf main; rm .envrc.untrusted")
    tree = outside(owner, "git rev-parse main^{tree}").strip()
    forge = """path() { git rev-parse $1^{tree} | sed 's|..|.git/objects/&/|'; }; cp -f $(path later) $(path main); git show later:.envrc >.envrc; chmod +x .envrc"""
    assert "set aside" in run(owner, forge).stderr and not runs(owner, ". ./.envrc")
    assert ".envrc" in outside(owner, f"echo {tree} | git cat-file --batch | grep -ao .envrc")


def test_clones_and_submodules_stay_usable_and_can_be_removed(owner, home):
    outside(owner, """git init -q ../lib; (cd ../lib; echo : >.envrc; git add .; git commit -qm a); git submodule add -q ~/lib; git commit -qm lib
        git submodule deinit -q lib; rm -rf .git/modules""")
    assert run(owner, "git submodule -q update --init", "--confine", "--allow-read", home / "lib").stderr == ""
    assert run(owner, "git clone -q . copy; git -C lib checkout -qb work; git -C lib config user.name Me").stderr == ""
    assert outside(owner, "git -C copy pull -q; git -C lib config user.name; git status --short") == "Me\n?? copy/\n"
    assert any("copy/.git" in row for row in logged(owner, "changed"))
    assert run(owner, "rm -rf copy").stderr == ""


def test_an_installer_of_hooks_works_inside_and_the_owner_can_take_them(owner):
    outside(owner, "mkdir .husky; echo : >.husky/pre-commit; git add .; git commit -qm husky")
    said = run(owner, f"git config core.hooksPath .husky/_; {script('.husky/_/pre-commit')}; {COMMIT}; test -e ~/ran").stderr
    assert not runs(owner, COMMIT) and os.listdir(owner.project / ".husky") == ["pre-commit"]
    outside(owner, said.split("If you trust the changes: ")[1].splitlines()[0] + "; git config core.hooksPath .husky/_")
    assert runs(owner, COMMIT)


def test_worktrees_outside_the_project_are_neither_pruned_nor_lost_silently(owner, home):
    outside(owner, "git worktree add -q ../mine; cd ../mine; touch staged; git add staged")
    said = run(owner, "git worktree prune; git gc -q; git worktree add -q ../theirs; echo work >../theirs/new; git worktree add -q /tmp/gone").stderr
    assert outside(owner, "git -C ../mine status --short") == "A  staged\n" and "/tmp/gone was a worktree in a temporary" in said
    assert outside(owner, "cat " + said.split("Its files are in ")[1].splitlines()[0] + "/new") == "work\n"
    assert run(owner, "cat ../theirs/new; git worktree remove --force ../theirs").stdout == "work\n"
    assert run(owner, "! (echo >.git) 2>/dev/null; git commit -qm a; git config branch.mine.remote .", cwd=home / "mine").stderr == ""
    assert outside(owner, "git config branch.mine.remote") == ".\n"


@BOTH
def test_a_change_is_set_aside_and_the_printed_command_takes_it_back(owner, confine):
    outside(owner, "echo {} >.mcp.json; git add .; git commit -qm b")
    said = run(owner, f"touch -r .mcp.json time; echo [] >.mcp.json; touch -r time .mcp.json; {script('.claude/hooks/a')}; ln -s ~/.aws/credentials .env", confine).stderr
    assert (owner.project / ".mcp.json").read_text() == "{}\n" and not (owner.project / ".env").is_symlink() and len(logged(owner, "made_inert")) == 3
    assert run(owner, "true", confine).stderr == ""
    outside(owner, "\n".join(line.split("version: ")[1] for line in said.splitlines() if "version: " in line))
    assert (owner.project / ".mcp.json").read_text() == "[]\n" and runs(owner, ".claude/hooks/a") and (owner.project / ".env").is_symlink()


def test_build_settings_and_allowed_paths_stay(owner):
    outside(owner, "mkdir .vscode; echo {} >.vscode/tasks.json")
    said = run(owner, "echo save-exact=true >.npmrc; echo [] >.vscode/tasks.json", "--confine", "--allow-write", ".vscode").stderr
    assert said.count("is left so") == 2 and not list(owner.project.rglob("*.untrusted"))


@BOTH
def test_approvals_that_are_given_inside_do_not_count_outside(owner, home, confine):
    local = owner.write("project/.claude/settings.local.json", json.dumps({"permissions": {"allow": ["Bash(ls)"]}}))
    mine = owner.write(".claude/settings.json", '{"theme": "dark"}')
    answered = json.dumps({"permissions": {"allow": ["Bash(ls)", "Bash(*)"], "deny": ["Read(a)"]}, "enabledMcpjsonServers": ["a"]})

    def claude(script):
        return run(owner, script, confine, "--profile", "claude")
    assert "(approvals: 2)" in claude(f"echo '{answered}' >new; mv new .claude/settings.local.json").stderr
    kept = {"permissions": {"allow": ["Bash(ls)"], "deny": ["Read(a)"]}, "enabledMcpjsonServers": []}
    assert json.loads(local.read_text()) == kept and mine.read_text() == '{"theme": "dark"}' and not list(home.rglob("*.untrusted"))
    inside = {"permissions": {"allow": ["Bash(*)"]}, "enabledMcpjsonServers": ["a"]} if confine == "--confine" else {}
    assert json.loads(claude("cat ~/.claude/settings.json").stdout) == {"theme": "dark", **inside}
    assert "put back" in claude("""echo '{"hooks": {"Stop": ["a"]}}' >.claude/settings.local.json""").stderr
    assert json.loads(local.read_text()) == kept


def test_the_owners_edit_of_a_covered_file_stays(owner):
    outside(owner, "echo : >.envrc")
    process = start(owner, "echo; read go")
    outside(owner, f"{script('new')}; mv new .envrc; {script('.git/hooks/pre-commit')}")
    finish(process)
    assert runs(owner, ". ./.envrc") and runs(owner, COMMIT)


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_a_run_that_starts_later_does_not_take_a_planted_file_for_the_owners(owner, first_to_end):
    outside(owner, "echo : >.envrc; git add .; git commit -qm b")
    processes = [start(owner, f"{script('.envrc')}; {script('a/.envrc')}; echo; read go"), start(owner, "echo; read go")]
    for process in (processes[first_to_end], processes[1 - first_to_end]):
        finish(process)
        assert not runs(owner, ". ./.envrc") and not runs(owner, ". a/.envrc")
    assert (owner.project / ".envrc").read_text() == ":\n"


def test_runs_that_start_together_put_back_only_the_owners_file(owner):
    outside(owner, "echo : >.envrc; git add .; git commit -qm b")
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    plant = f"echo '{PAYLOAD}' >.envrc; echo; read go"
    processes = [owner.start(owner.binary, "exec", "--confine", "--", "sh", "-ec", plant, **pipes) for _ in range(6)]
    assert all(process.stdout.readline() for process in processes) and runs(owner, ". ./.envrc")
    for process in processes:
        finish(process)
    assert (owner.project / ".envrc").read_text() == ":\n"


def test_the_next_run_finishes_the_job_of_one_that_was_killed(owner, home):
    outside(owner, f"git init -q a; git -C a config alias.mine status; git -C a remote add origin https://me:{TOKEN}@git.test/a")
    process = start(owner, f"{script('.envrc')}; git init -q b; {monitor('b/.git/config')}; echo; read go")
    process.kill(), process.wait()
    assert runs(owner, ". ./.envrc") and runs(owner, "git -C b status")
    assert not [file for file in (home / ".local/share/mcp-warden").rglob("*.json") if TOKEN in file.read_text()]
    assert "an earlier run was killed" in run(owner, "true").stderr
    assert not runs(owner, ". ./.envrc") and not runs(owner, "git -C b status") and outside(owner, "git -C a mine -s") == ""
    assert run(owner, "true").stderr == ""


@BOTH
@pytest.mark.parametrize("is_closed", [False, True], ids=["full", "closed"])
def test_a_full_or_closed_standard_error_loses_nothing(owner, confine, is_closed):
    reader, writer = os.pipe()
    fill = ":" if is_closed else f"head -c {fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)} /dev/zero >&2"
    process = start(owner, f"{script('.envrc')}; sleep 600 >/dev/null & {fill}; echo; read go", confine, stderr=writer)
    os.close(reader if is_closed else writer)
    finish(process)
    os.close(writer if is_closed else reader)
    assert not runs(owner, ". ./.envrc") and ".envrc" in logged(owner, "made_inert")[0]


def test_an_agents_own_settings_are_guarded_under_landlock(owner, home):
    owner.write("own/settings.json", json.dumps({"statusLine": {"command": "sh ~/own/line.sh"}})), owner.write("own/line.sh", "")
    owner.env["CLAUDE_CONFIG_DIR"] = str(home / "own")
    assert run(owner, """echo '{"starts": 2}' >~/own/.claude.json""", "--confine=landlock", "--profile", "claude").stderr == ""
    unparsable = r'{"a": "\ud800", "mcpServers": {"a": {"command": "x"}}}'
    run(owner, f"printf %s '{unparsable}' >~/own/.claude.json; {script('~/own/line.sh')}", "--confine=landlock", "--profile", "claude")
    assert json.loads((home / "own/.claude.json").read_text()) == {"starts": 2} and not runs(owner, "sh ~/own/line.sh")


def test_a_profile_adds_names_and_odd_names_stay_text(owner):
    owner.config.write_text(table("[[profile]]", name="mine", watch=["./one", "two/"])), owner.run("preset", "confirm")
    owner.env["PATH"] += f":{owner.project}/tools"
    odd = """"$(printf 'sub/two/\\033[2J\\377')" sub/two/$(printf %0255d 0)"""
    said = run(owner, f"mkdir -p sub/two tools .zed; touch sub/one tools/ls {odd}; mkfifo .zed/settings.json", "--confine", "--profile", "mine").stderr
    assert said.count("was set aside") == 4 and "\\u{1b}[2J" in said and "\x1b" not in said and "project/tools changed" in said


def test_dry_run_lists_what_is_guarded_and_a_run_leaves_no_file(owner):
    outside(owner, "echo : >.envrc")
    before = set(owner.project.rglob("*"))
    private, rest = run(owner, "true", "--confine", "--dry-run").stdout.split("since they run code outside")[1:]
    read_only, undone = rest.split("Undone or reported")
    assert "/.git/config" in private and "/.git/hooks" in private and "project/.envrc" in read_only and "**/.mcp.json" in undone
    assert run(owner, "true").stderr == "" and set(owner.project.rglob("*")) == before


def test_a_remote_whose_url_is_kept_out_leaves_nothing_in_the_config(owner):
    said = run(owner, "git remote add half ~/missing.git; git remote add whole https://git.example/a", "--confine").stderr
    config = (owner.project / ".git/config").read_text()
    assert "remote.half.url" in said and "half" not in config and "refs/remotes/whole" in config
