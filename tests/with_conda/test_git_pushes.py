"""Which pushes count as forced, and what the log says of a rejected one: real git, against Gitea and `git http-backend`."""

import hashlib
import os
import shlex
import subprocess
import zlib
from contextlib import closing
from types import SimpleNamespace

import pytest
from conda_servers import Gitea

from support.common import KEY, eventually, http_preset, table
from support.programs import Run, shell
from support.upstream import reply

GITCONFIG = "[user]\nname = Agent\nemail = agent@git.test\n[init]\ndefaultBranch = main\n"
COMMIT = "git commit -q --allow-empty -m"
# Long messages that differ little, so that git stores and sends the commits as deltas.
SIMILAR_COMMITS = f'for n in $(seq 30); do {COMMIT} "$(seq 2000) $n"; done'
FORCED = "is not in the preset's `git.force`"


@pytest.fixture(scope="module")
def gitea():
    with closing(Gitea()) as gitea:
        yield gitea


def http_backend(root, needs_key=True):
    def respond(request):
        if needs_key and request.headers.get("authorization") != f"Bearer {KEY}":
            return reply(status=401, www_authenticate='Basic realm="git"')
        path, _, query = request.target.partition("?")
        env = {"PATH": "/usr/bin:/bin", "GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "acme", "REQUEST_METHOD": request.method,
               "PATH_INFO": path, "QUERY_STRING": query, "CONTENT_TYPE": request.headers.get("content-type", ""),
               "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""), "GIT_PROTOCOL": request.headers.get("git-protocol", "")}
        head, _, body = subprocess.run(["git", "http-backend"], env=env, input=request.body, capture_output=True, check=False).stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return reply(body, int(headers.get("Status", "200")[:3]), content_type=headers.get("Content-Type", "text/plain"))
    return respond


def set_up(warden, url, repository, directory, network="", key=KEY, **keys):
    (warden.home / ".gitconfig").write_text(GITCONFIG)
    warden.env["GIT_TERMINAL_PROMPT"] = "0"
    rules = {"fetch": [".*"], "push": [".*"], "branches": [".*"], "tags": [".*"]}
    warden.set_up(network + http_preset(url, "git", git=rules, env=["API_KEY"], allowed_methods=None, allowed_paths=None, **keys), key=key)

    def git(script, **options):
        return shell(warden, script, cwd=warden.home / "clone", **options)

    def refs():
        listed = subprocess.check_output(["git", "--git-dir", directory, "for-each-ref", "--format=%(refname:short) %(objectname)"], text=True)
        return dict(line.split() for line in listed.splitlines())
    shell(warden, f"git clone {url}/{repository}.git clone")
    git(f"{COMMIT} one; {COMMIT} two; git push origin main")
    return SimpleNamespace(git=git, refs=refs, directory=directory, url=f"{url}/{repository}.git", head=lambda: git("git rev-parse HEAD").stdout.strip())


@pytest.fixture
def plain(request, warden, upstream):
    directory = warden.home / "served/shop.git"
    warden.env["GIT_DEFAULT_HASH"] = getattr(request, "param", "sha1")
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", directory], env=warden.env, check=True)
    upstream.respond = http_backend(directory.parent)
    return set_up(warden, upstream.url, "shop", directory)


@pytest.fixture
def forge(warden, gitea, proxy):
    repository = gitea.new_repository()
    return set_up(warden, gitea.url, repository, gitea.dir / f"data/gitea-repositories/{repository}.git", table("[network]", proxy=proxy.url, ca_file=gitea.ca_file),
                  gitea.token, auth={"type": "basic", "username": "acme", "secret": "key"})


@pytest.fixture(params=["plain", "forge"])
def host(request):
    return request.getfixturevalue(request.param)


def allow_as_told(warden, shown):
    warden.run(*shlex.split(shown.partition("can run: mcp-warden ")[2].splitlines()[0]))


def pushes_sent(upstream):
    return [seen for seen in upstream.requests if seen.target.endswith("/git-receive-pack")]


EVERYDAY = {
    "a new commit": f"{COMMIT} new",
    "a merge": f"git checkout -qb side HEAD~; {COMMIT} side; git merge -q --no-edit main; git checkout -qB main",
    "deltas": SIMILAR_COMMITS,
    "a clone with bitmaps": f"git checkout -q --detach; {SIMILAR_COMMITS}; git repack -adfbq; git push -q origin HEAD~15:main; git checkout -qB main",
    "a large pack": "head -c 6000000 /dev/urandom >large; git add large; git commit -qm large",
    "a commit that the host has": f"{COMMIT} a; {COMMIT} b; git push -q origin HEAD:refs/heads/first",
    "a large pack on a commit that the host has": f"{COMMIT} c; git push -q origin HEAD:first; head -c 3000000 /dev/urandom >large; git commit -qam large",
}


def test_everyday_pushes_need_no_permission_to_force(warden, host):
    for name, script in EVERYDAY.items():
        head = host.git(f"{script}; git push -q origin main; git rev-parse HEAD").stdout.strip()
        assert host.refs()["main"] == head, name
    host.git(f"git clone -q --depth 1 {host.url} ../shallow; cd ../shallow; {COMMIT} shallow; git tag v1; git push -f origin main v1 main:refs/heads/new")
    assert len({host.refs()[name] for name in ("main", "v1", "new")}) == 1
    assert not any(row["failed"] for row in warden.calls())


REWRITES = {
    "an amended commit": f"{COMMIT} other --amend",
    "a step back": "git reset -q --hard HEAD~",
    "deltas": f"git reset -q --hard HEAD~; {SIMILAR_COMMITS}",
    "a large pack": "git reset -q --hard HEAD~; head -c 3000000 /dev/urandom >large; git add large; git commit -qm large",
    "a commit that the host has": f"{COMMIT} aside --amend; git push -q origin HEAD:refs/heads/aside",
    "a message that names the old commit": f'{COMMIT} "parent $(git rev-parse HEAD)" --amend',
}


def test_a_forced_push_changes_nothing_until_it_is_allowed(warden, host):
    push = "git push -f origin HEAD:refs/heads/also HEAD:main"
    for name, script in REWRITES.items():
        host.git(f"git reset -q --hard origin/main; {script}")
        before, shown = host.refs(), host.git(push, code=1).stderr
        assert FORCED in shown and "refused by mcp-warden" in shown and host.refs() == before, name
        row = warden.calls()[-1]
        assert FORCED in row["outcome_data"] and (row["decision"], row["failed"]) == ("refused", False) and "--git=force" in row["cure"]
        assert row["id"] not in [write["id"] for write in warden.audit("--writes")]
    warden.run("preset", "test", "git", "--push", "shop", "main")
    assert FORCED in warden.run("preset", "test", "git", "--push", "shop", "+main", code=1).stdout
    allow_as_told(warden, shown)
    host.git(push)
    assert host.refs()["main"] == host.head()
    assert FORCED in host.git("git push -f origin HEAD~:also", code=1).stderr


def test_moving_a_tag_is_forcing(warden, host):
    host.git("git tag v1 HEAD~; git push origin v1; git tag -f v1")
    before, shown = host.refs(), host.git("git push -f origin v1", code=1).stderr
    assert FORCED in shown and host.refs() == before
    allow_as_told(warden, shown)
    host.git("git push -f origin v1")
    assert host.refs()["v1"] == host.head()


@pytest.mark.parametrize("plain", ["sha256"], indirect=True)
def test_a_repository_with_sha256(plain):
    plain.git(f"{SIMILAR_COMMITS}; git push origin main; {COMMIT} a; git push origin HEAD:refs/heads/first; git push origin main")
    assert FORCED in plain.git(f"{COMMIT} b --amend; git push -f origin main", code=1).stderr


def push_by_hand(run, host, old, new, pack):
    line = f"{old} {new} refs/heads/main\0 report-status".encode()
    return run.request(f"{host.url}/git-receive-pack", "POST", b"%04x%s0000%s" % (len(line) + 4, line, pack),
                       more={"Content-Type": "application/x-git-receive-pack-request"})


def pack_of(kind, text, base=b""):
    pack = b"PACK\0\0\0\2\0\0\0\1" + bytes([0x80 | kind << 4 | len(text) & 15, len(text) >> 4]) + base + zlib.compress(text)
    return pack + hashlib.sha1(pack).digest()


def id_of(commit):
    return hashlib.sha1(b"commit %d\0%s" % (len(commit), commit)).hexdigest()


def test_a_push_that_cannot_be_shown_to_be_a_fast_forward_is_never_sent(warden, upstream, plain):
    old, older, tree = plain.git("git rev-parse HEAD HEAD~ HEAD^{tree}").stdout.split()
    run, sent_before = Run(warden), len(pushes_sent(upstream))

    def push(new, pack, claimed=old):
        return push_by_hand(run, plain, claimed, new, pack)
    child = f"tree {tree}\nparent {old}\nauthor A <a@b> 1 +0000\ncommitter A <a@b> 1 +0000\n\nchild\n".encode()
    its_id = id_of(child)
    for new, pack in [(older, pack_of(1, child)), (older, b""), (older, b"junk" * 9), (its_id, pack_of(3, child)), (its_id, pack_of(1, child)[:40])]:
        refused = push(new, pack)
        assert refused.status == 403 and FORCED in refused.text
    backend, upstream.respond = upstream.respond, lambda request: reply(status=500)
    assert "the host answered 500" in push(older, b"").text and len(pushes_sent(upstream)) == sent_before
    upstream.respond = backend
    assert "ng refs/heads/main" in push(older, pack_of(1, child), claimed="0" * 40).text and plain.refs()["main"] == old
    assert "ok refs/heads/main" in push(its_id, pack_of(1, child)).text


def test_a_commit_that_is_a_delta_against_one_of_the_hosts(warden, plain):
    old, older, tree = plain.git("git rev-parse HEAD HEAD~ HEAD^{tree}").stdout.split()
    base, run = plain.git("git cat-file commit HEAD").stdout.encode(), Run(warden)
    for parent, answer in [(older, FORCED), (old, "ok refs/heads/main")]:
        start, rest = f"tree {tree}\nparent {parent}\n".encode(), base[base.index(b"author "):]
        sizes = b"".join(bytes([0x80 | size & 127, size >> 7]) for size in (len(base), len(base) + 1))
        # Insert the start, copy the rest from the base, and insert one more character.
        delta = sizes + bytes([len(start)]) + start + bytes([0x91, len(start), len(rest)]) + b"\1!"
        pack = pack_of(7, delta, bytes.fromhex(old))
        assert answer in push_by_hand(run, plain, old, id_of(start + rest + b"!"), pack).text


def test_force_is_shown_in_prompts_and_is_taken_from_a_push_that_waits(warden, desktop, plain):
    warden.run("preset", "set", "git", "git.push_approval", "prompt")
    plain.git(f"{COMMIT} three; git push origin main")
    assert "only as a fast-forward" in desktop.shown[-1].body
    warden.run("preset", "allow", "--git=force", "git", "main")
    assert "git.force gains" in desktop.shown[-1].body
    desktop.presses, asked, before = None, len(desktop.shown), plain.refs()
    pushing = warden.spawn("exec", "--", "git", "-C", "clone", "push", "-f", "origin", "HEAD~:main")
    [prompt] = eventually(lambda: desktop.shown[asked:])
    assert "may be forced" in prompt.body
    warden.run("preset", "set", "git", "git.force", "[]")
    desktop.press(prompt, "Approve")
    assert "`git.force`" in pushing.communicate(timeout=60)[1] and plain.refs() == before and len(desktop.shown) == asked + 1


@pytest.mark.parametrize("hook, said, taken", [("pre-receive", "the host rejected the push", set()), ("update", "accepted only 1 of the push's 2 refs", {"good"})])
def test_a_push_that_the_host_rejects_is_logged_as_failed(warden, host, hook, said, taken):
    file = host.directory / "hooks" / hook
    file.write_text('#!/bin/sh\necho "ok is only a word"; test "$1" = refs/heads/good\n')
    os.chmod(file, 0o755)
    assert "hook declined" in host.git("git push origin HEAD:refs/heads/good HEAD:refs/heads/bad", code=1).stderr
    assert set(host.refs()) - {"main"} == taken
    [row] = [row for row in warden.calls() if row["failed"]]
    assert said in str(row) and "refs/heads/bad: " in str(row) and "hook declined" in str(row)


def test_a_host_that_asks_for_no_login_is_still_governed(warden, upstream, plain):
    upstream.respond = http_backend(plain.directory.parent, needs_key=False)
    assert FORCED in plain.git("git push -f origin HEAD~:main", code=1).stderr
