"""git and git-lfs under exec, against a real Gitea."""

import json
import random
import shlex
from contextlib import closing

import pytest
from conda_servers import Gitea

from support.common import http_preset, table
from support.programs import Run, shell

GITCONFIG = """
[user]
name = Agent
email = agent@git.test
[credential]
helper = "!touch ~/asked-own-helper; :"
[filter "lfs"]
process = git-lfs filter-process
required = true
"""


@pytest.fixture(scope="module")
def gitea():
    with closing(Gitea()) as gitea:
        yield gitea


@pytest.fixture
def repository(gitea):
    return gitea.new_repository()


@pytest.fixture
def git(warden, gitea, proxy, repository):
    """Gives a function that runs a script in a clone, under exec."""
    (warden.home / ".gitconfig").write_text(GITCONFIG)
    warden.env.update(HTTPS_PROXY=proxy.url, GIT_TERMINAL_PROMPT="0")
    rules = {"fetch": ["acme/.*"], "push": [repository], "branches": ["agent/.*"]}
    preset = http_preset(gitea.url, "git", auth={"type": "basic", "username": "acme", "secret": "key"}, git=rules, allowed_methods=None, allowed_paths=None)
    warden.set_up(table("[network]", proxy=proxy.url, ca_file=gitea.ca_file) + preset, key=gitea.token)
    shell(warden, f"git clone {gitea.url}/{repository}.git clone")
    yield lambda script, *flags, **options: shell(warden, script, *flags, cwd=warden.home / "clone", **options)
    assert warden.files_holding(gitea.token) == [] and not (warden.home / "asked-own-helper").exists()


def commit(warden, name, size):
    (warden.home / "clone" / name).write_bytes(random.Random(name).randbytes(size))
    return f"git add -A; git commit -qm {name}; "


@pytest.mark.parametrize("size, flags", [(10, []), (5 << 20, ["--only-presets"])], ids=["small", "chunked, only presets"])
def test_clone_push_and_fetch(warden, git, gitea, repository, size, flags):
    git(commit(warden, "file", size) + "git push origin HEAD:refs/heads/agent/fix", *flags)
    git(f"git clone --depth 1 -b agent/fix git@git.test:{repository}.git ../again; cmp file ../again/file", *flags)
    git("cd ../again; git commit -q --allow-empty -m more; git push; cd ../clone; git -c protocol.version=0 fetch", *flags)
    pushes = [row["summary"] for row in warden.calls() if row["summary"].startswith("git push")]
    assert pushes == [f"git push {gitea.url}/{repository}: {verb} refs/heads/agent/fix" for verb in ("create", "update")]


@pytest.mark.parametrize("size", [10, 5 << 20], ids=["small", "chunked"])
def test_one_bad_ref_refuses_the_whole_push_and_git_says_why(warden, git, gitea, repository, size):
    push = "git push origin HEAD:refs/heads/agent/ok HEAD:main"
    shown = git(commit(warden, "file", size) + push, code=1).stderr
    assert "the branch `main` is not in the preset's `git.branches`" in shown and gitea.refs(repository) == {"refs/heads/main"}
    assert "create refs/heads/agent/ok" in warden.calls()[-1]["summary"] and warden.decisions()[-1] == "refused"
    warden.run(*shlex.split(shown.partition("can run: mcp-warden ")[2].splitlines()[0]))
    git(push)
    assert "refs/heads/agent/ok" in gitea.refs(repository)


def test_tags_deletions_and_other_repositories_need_their_own_keys(warden, git, gitea, repository):
    git("git tag agent/v1; git push origin HEAD:refs/heads/agent/old")
    other = gitea.new_repository()
    for arguments, key in [("origin agent/v1", "tags"), ("origin :agent/old", "delete"), (f"-f {gitea.url}/{other} HEAD:refs/heads/agent/a", "push")]:
        shown = git(f"git push {arguments}", code=None).stderr
        assert f"preset allow --git={key} git " in shown
        warden.run(*shlex.split(shown.partition("can run: mcp-warden ")[2].splitlines()[0]))
        git(f"git push {arguments}")
    assert gitea.refs(repository) == {"refs/heads/main", "refs/tags/agent/v1"}
    assert "no branch or tag" in git("git push origin HEAD:refs/for/main/topic", code=1).stderr
    assert "without -o" in git("git push -o repo.private=false origin HEAD:refs/heads/agent/b", code=1).stderr


def test_the_prompt_names_the_repository_and_the_refs(warden, desktop, git, gitea, repository):
    warden.run("preset", "set", "git", "git.push_approval", "prompt")
    desktop.presses, asked_before = "Deny", len(desktop.shown)
    push = "git fetch; git push origin HEAD:refs/heads/agent/a HEAD:refs/heads/agent/b"
    assert "the user said no" in git(push, code=1).stderr and gitea.refs(repository) == {"refs/heads/main"}
    [prompt] = desktop.shown[asked_before:]
    assert all(part in prompt.body for part in (repository, "create refs/heads/agent/a", "create refs/heads/agent/b"))
    desktop.presses = "Approve"
    git(push)
    assert len(gitea.refs(repository)) == 3


def test_a_public_clone_needs_no_rule_and_a_private_one_does(warden, git, gitea):
    warden.run("preset", "set", "git", "git.fetch", "[]")
    before = len(warden.calls())
    git(f"git clone {gitea.url}/{gitea.new_repository(private=False)} ../public")
    assert len(warden.calls()) == before and "preset allow --git=fetch" in git("git fetch", code=128).stderr


@pytest.mark.parametrize("way", ["netrc", "URL", "header", "token header", "query"])
def test_a_login_of_gits_own_is_refused_with_the_fix(warden, git, gitea, repository, way):
    url, netrc = f"{gitea.url}/{repository}.git", warden.home / ".netrc"
    netrc.write_text(f"machine git.test login acme password {gitea.token}\n" if way == "netrc" else "")
    command = {
        "netrc": "git push origin main",
        "URL": f"git push {url.replace('://', f'://acme:{gitea.token}@')} main",
        "header": f"git -c 'http.extraHeader=Authorization: token {gitea.token}' push origin main",
        "token header": f"git -c 'http.extraHeader=Private-Token: {gitea.token}' push origin main",
        "query": f"curl -sS --fail-with-body '{url}/info/ref%73?service=git-receive-pack&token={gitea.token}' >&2",
    }[way]
    before = gitea.api(f"/repos/{repository}/branches/main")["commit"]["id"]
    refused = git(f"git commit -q --allow-empty -m a; ! {command}").stderr
    assert "a login of its own" in refused and "~/.netrc" in refused and gitea.token not in refused
    assert (warden.calls()[-1]["preset"], warden.decisions()[-1]) == ("git", "refused")
    warden.run("lock")
    git(f"! {command}")
    netrc.unlink()
    assert gitea.api(f"/repos/{repository}/branches/main")["commit"]["id"] == before


@pytest.mark.parametrize("key, base, start", [("insteadOf", "git@git.test:", "/"), ("pushInsteadOf", "ssh://git@git.test", ""), ("pushInsteadOf", "git@git.test:acme/", "/acme/")])
def test_an_own_rewrite_to_ssh_does_not_get_past_the_preset(warden, git, gitea, repository, key, base, start):
    (warden.home / ".gitconfig").write_text(f'{GITCONFIG}[url "{base}"]\n{key} = {gitea.url}{start}\n')
    git("git fetch; git push origin HEAD:refs/heads/agent/fix", env={"GIT_SSH_COMMAND": "false"})
    assert "refs/heads/agent/fix" in gitea.refs(repository)


def test_submodules_and_lfs(warden, git, gitea, repository):
    library = gitea.new_repository()
    git(f"git submodule add git@git.test:{library}.git library; git lfs install --local; git lfs track '*.bin'")
    git(commit(warden, "large.bin", 3 << 20) + "git push origin HEAD:refs/heads/agent/assets")
    git(f"git clone --recurse-submodules -b agent/assets ssh://git@git.test/{repository}.git ../again")
    git("cmp large.bin ../again/large.bin; test -f ../again/library/README.md; test $(git cat-file -s HEAD:large.bin) -lt 200")
    assert "preset allow --git=push" in git("cd library; git lfs track '*.bin'; cp ../large.bin .; git add -A; git commit -qm a; git lfs push origin main", code=2).stderr


def test_a_key_that_the_server_refuses_ends_git_and_lfs(warden, git):
    git("git lfs install --local; git lfs track '*.bin';" + commit(warden, "a.bin", 10))
    warden.run("secret", "add", "key", input="0123456789abcdef0123456789abcdef01234567")
    assert "Authentication failed" in git("git fetch", code=128).stderr
    assert "401 to the preset's key" in git("git lfs push origin main", code=2).stderr


def test_the_gitea_template_pushes_a_branch_and_opens_a_pull_request(warden, git, gitea, repository):
    warden.run("preset", "remove", "git")
    warden.run("preset", "scaffold", "gitea-write", "--base-url", gitea.url, "--secret-name", "key")
    warden.run("approval", "gitea-write", "auto", "--confirm-auto"), warden.run("preset", "allow", "--git=push", "gitea-write", repository)
    pull = shlex.quote(json.dumps({"title": "Fix the total", "head": "agent/fix", "base": "main"}))
    curl = f'curl -sS -H "Authorization: token $GITEA_TOKEN" {gitea.url}/api/v1/repos/{repository}/pulls'
    git("git lfs install --local; git lfs track '*.bin';" + commit(warden, "a.bin", 10) + f"git push origin HEAD:refs/heads/agent/fix; {curl} -f --json {pull}")
    assert [found["title"] for found in gitea.api(f"/repos/{repository}/pulls")] == ["Fix the total"]
    assert "matches none" in git(f"{curl}/1/merge --json '{{\"Do\": \"merge\"}}'").stdout


def test_a_push_made_by_hand_gets_no_further_than_git(warden, git, gitea, repository):
    warden.run("preset", "set", "git", "env", '["API_KEY"]'), warden.run("preset", "allow", "git", "POST", "/.*")
    run, kind = Run(warden), {"Content-Type": "application/x-git-receive-pack-request"}
    def line(name):
        text = f"{'1' * 40} {'0' * 40} {name}".encode()
        return b"%04x%s" % (len(text) + 4, text)
    main, url = line("refs/heads/main") + b"0000", f"{gitea.url}/{repository}.git/git-receive-pack"
    for target, body, headers in [
        (url, main, kind), (url, main[:-4], kind), (url, b"zzzz", kind), (url, line("refs/heads/agent/../main") + b"0000", kind),
        (url, b"0000" + main, kind), (url, main, {**kind, "Content-Encoding": "gzip"}), (url + "?a", main, kind), (url + "/", main, kind),
        (url.replace("git-rec", "git%2Drec"), main, kind), (url.replace("git-rec", "GIT-rec"), main, kind),
    ]:
        assert run.request(target, "POST", body, more=headers).status == 403, (target, body)
    assert "only for git" in warden.serve().http(f"/{repository}.git/git-receive-pack", "POST", "git").error
