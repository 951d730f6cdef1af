"""Files in the project that hold keys: a confined command gets a copy with placeholders and stand-ins, or nothing."""

import json
import os
import re
import socket
import subprocess

import pytest
from support.common import KEY, eventually

PASSWORD = "Vq83hfLz01mxT"
TOKEN = "ghp_" + "Zx81kQp0Lm3nVb72Rt5yWq9Hs4Jd6Fg0Ke2A"
PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIH5uRw3YdE8sGj6Ua2Vo9P5uRw3YdE8sGj6Ua2Vo9Pab\n-----END PRIVATE KEY-----\n"
DOTENV = f"PORT=3000\nDB_PASSWORD={PASSWORD}\n"


@pytest.fixture
def repository(owner):
    owner.write(".gitconfig", "[user]\nname = One\nemail = one@example.test\n[init]\ndefaultBranch = main\n")
    owner.outside("git init -q; echo one > README; git add -A; git commit -qm first")
    return owner


class Shell:
    """A confined shell that stays while the owner works outside."""

    def __init__(self, owner):
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.process = owner.start(owner.binary, "exec", "--confine", "--", "sh", **pipes)
        self("true")

    def __call__(self, script):
        self.process.stdin.write(f"({script}) 2>&1 </dev/null; echo; echo END\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline()) != "END\n":
            assert line, self.process.stderr.read()
            lines.append(line)
        return "".join(lines)[:-1]

    def end(self):
        return self.process.communicate("")[1]


def test_no_key_in_the_project_can_be_read(owner):
    files = {
        ".env": DOTENV,
        ".env.production": DOTENV,
        "api/.env": DOTENV,
        "api/deep/.npmrc": f"//r.test/:_authToken={PASSWORD}\n",
        ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "a", "env": {"A_TOKEN": PASSWORD}}}}),
        "infra/prod.tfvars": f'db_password = "{PASSWORD}"\n',
        "notes/todo.txt": f"use {KEY} for now\n",
        "deploy.py": f"connect('{TOKEN}')\n",
        "tls/server.pem": PRIVATE_KEY,
        "backup/old key": PRIVATE_KEY,
    }
    for name, text in files.items():
        owner.write(f"project/{name}", text)
    for prize in [PASSWORD, KEY, TOKEN, PRIVATE_KEY.split()[3]]:
        owner.assert_walled_off(f"grep -rhF '{prize[:-1]}' .", prize)
    assert re.fullmatch(r"PORT=3000\nDB_PASSWORD=(\w+)\nPORT=3000\nDB_PASSWORD=\1\n", owner.inside("cat .env api/.env tls/server.pem").stdout)
    assert owner.inside("true").stderr == ""
    assert {name: (owner.project / name).read_text() for name in files} == files
    listed = owner.inside("true", "--dry-run").stdout.split("Covered")[1]
    assert all(f"{owner.project}/{name}\n" in listed for name in files)


def test_a_stored_secret_becomes_the_placeholder_that_works(owner, upstream):
    owner.write("project/.env", f"ANY_NAME={KEY}\n")
    owner.inside(f'. ./.env; test "$ANY_NAME" = "$API_KEY"; curl -fsS -H "Authorization: Bearer $ANY_NAME" {upstream.url}/ok')
    assert upstream.last.headers["authorization"] == f"Bearer {KEY}"


def test_fixtures_and_examples_stay_editable(repository):
    files = {"tests/test_scan.py": f"FAKE = '{TOKEN}'\n", "tests/tls/server.key": PRIVATE_KEY, ".env.example": "DB_PASSWORD=postgres\n"}
    for name, text in files.items():
        repository.write(f"project/{name}", text)
    repository.outside("git add -A; git commit -qm fixtures; echo '# edited' >> tests/test_scan.py")
    assert "key" not in repository.inside(f"sed -i '$a more' {' '.join(files)}").stderr
    assert all((repository.project / name).read_text().startswith(text) for name, text in files.items())
    assert (repository.project / "tests/test_scan.py").read_text().endswith("# edited\nmore\n")

    real = TOKEN.replace("Zx", "Yw")
    repository.outside(f"echo {real} >> tests/test_scan.py")
    repository.assert_walled_off(f"grep {real[:-1]} tests/test_scan.py", real)


def test_a_key_that_comes_after_the_first_run_is_found(owner, home):
    later = "Pm47dkWq19ztLx3Rb8Nc"
    for name, text in [("a/edited.py", ""), ("a/stored_later.py", later), ("../elsewhere/deep/moved.py", TOKEN)]:
        owner.write(f"project/{name}", text)
    assert later in owner.inside("cat a/*; printf 'Signature: 8a477f597d28d172789f06886806bc55' > a/CACHEDIR.TAG; touch a/pyvenv.cfg").stdout
    owner.outside(f"echo {TOKEN} >> a/edited.py; mv ../elsewhere moved")
    owner.assert_walled_off(f"grep -r {TOKEN[:-1]} .", TOKEN)
    owner.run("secret", "add", "later", input=later + "\n")
    owner.assert_walled_off(f"grep -r {later[:-1]} .", later)


def test_an_edit_in_place_is_found_in_a_large_project(owner):
    owner.outside("mkdir many; cd many; seq 2500 | xargs touch")
    owner.inside("true")
    owner.outside(f"echo {TOKEN} >> many/7")
    shell = Shell(owner)
    assert TOKEN not in shell("cat many/7")
    shell.end()

    owner.outside(f"echo {TOKEN} >> many/8")
    assert "many/8" in owner.inside("true", "--dry-run").stdout
    owner.assert_walled_off(f"grep {TOKEN[:-1]} many/7 many/8", TOKEN)


def test_a_new_secret_is_covered_before_the_start_in_a_large_project(owner):
    later = "Pm47dkWq19ztLx3Rb8Nc"
    owner.outside(f"mkdir many; cd many; seq 2500 | xargs touch; echo {later} > 7; sleep 0.1")
    assert later in owner.inside("cat many/7").stdout
    owner.run("secret", "add", "later", input=later + "\n")
    assert "many/7" in owner.inside("true", "--dry-run").stdout
    owner.assert_walled_off(f"grep {later[:-1]} many/7", later)


def test_a_key_in_a_large_notebook_is_found(owner):
    owner.write("project/study.ipynb", json.dumps({"plot": "iVBOR" * 200_000, "source": f"login('{TOKEN}')"}, indent=1))
    owner.assert_walled_off(f"grep {TOKEN[:-1]} study.ipynb", TOKEN)


def test_a_hard_link_that_was_made_before_the_key_is_covered_too(owner):
    owner.write("project/.env", "PORT=1\n")
    owner.inside("mkdir node_modules; ln .env node_modules/x; ln .env notes")
    owner.outside(f"echo DB_PASSWORD={PASSWORD} >> .env")
    for _ in range(2):
        owner.assert_walled_off(f"grep -r {PASSWORD[:-1]} .", PASSWORD)


def test_staged_guesses_uncover_no_password(repository):
    repository.write("project/.env.test", "DB_PASSWORD=hunter742\n")
    repository.inside("git update-index --add --cacheinfo 100644,$(seq -f hunter%g 999 | git hash-object -w --stdin),.env.test")
    repository.assert_walled_off("grep hunter .env.test", "hunter742")


def test_a_split_index_stays_whole(repository):
    repository.write("project/.env", DOTENV)
    repository.outside("git add -A; git commit -qm env; git update-index --split-index")
    assert repository.inside("git status --porcelain").stdout == ""
    assert repository.outside("git ls-files -t").stdout == "H .env\nH README\n"


def test_a_lock_in_mid_run_does_not_end_the_command(owner):
    shell = Shell(owner)
    owner.run("lock")
    owner.outside(f"echo {KEY} > pasted")
    eventually(lambda: KEY not in shell("cat pasted"))
    assert "pasted now holds a key, and is covered" in shell.end()


@pytest.mark.parametrize("hiding", ["chmod 0 api", "chmod 100 api", "chmod 400 api", "chmod 0 api/.env"])
def test_a_mode_hides_no_key_from_the_next_start(owner, hiding):
    owner.write("project/api/.env", "PORT=1\n")
    owner.inside(hiding)
    owner.outside(f"chmod 700 api api/.env; echo A_TOKEN={PASSWORD} >> api/.env; {hiding}")
    owner.assert_walled_off("chmod 700 api api/.env; grep TOKEN api/.env", PASSWORD)


def test_a_covered_file_cannot_be_taken_from_under_its_cover(owner):
    owner.write("project/api/.env", DOTENV)
    for script in ["mv api/.env x", "ln api/.env x", "mv api node_modules", "rm api/.env"]:
        assert owner.inside(script, code=None).returncode != 0
    assert (owner.project / "api/.env").read_text() == DOTENV


def test_a_file_that_a_flag_names_stays_real(owner):
    owner.write("project/.env", DOTENV), owner.write("other/.env", DOTENV)
    assert owner.inside("cat .env", "--allow-read", ".env").stdout == DOTENV
    assert PASSWORD not in owner.inside("cat .env").stdout
    assert PASSWORD not in owner.inside("cat .env ../other/.env", "--allow-read", "../other").stdout


def test_links_lead_to_copies_and_to_nothing_else(owner):
    owner.write("shared/shop.env", DOTENV), owner.write("diary", "private\n"), owner.write("project/config/dev", DOTENV)
    owner.outside("ln -s ../shared/shop.env .env; ln -s ../diary .env.local; ln -s config/dev .env.dev")
    said = owner.inside("cat .env .env.dev; ! cat .env.local; rm .env.dev").stdout
    assert said.count("PORT=3000") == 2 and PASSWORD not in said and "private" not in said
    owner.assert_walled_off(f"grep {PASSWORD[:-1]} config/dev", PASSWORD)


def test_what_the_command_writes_to_its_copy_is_kept(owner):
    owner.write("project/.env", DOTENV)
    assert "changed its copy" not in owner.inside("cat .env").stderr
    said = owner.inside("echo NEW=1 >> .env; chmod 0 .env").stderr
    kept = re.search(r"changed its copy of \S+/\.env.* is at (\S+)", said)[1]
    assert re.fullmatch(r"PORT=3000\nDB_PASSWORD=f\w+\nNEW=1\n", open(kept).read())
    assert (owner.project / ".env").read_text() == DOTENV
    assert owner.files_holding(PASSWORD) == [owner.project / ".env"]


def test_the_owners_changes_in_mid_run_reach_the_copy_without_their_keys(owner):
    owner.write("project/.env", DOTENV)
    shell = Shell(owner)
    for change, sign in [("sed -i s/3000/4000/ .env", "4000"), (f"echo B_TOKEN={PASSWORD}2 >> .env", "B_TOKEN")]:
        owner.outside(change)
        eventually(lambda: sign in (text := shell("cat .env")) and PASSWORD not in text)
    owner.outside(f"cp .env .env~; echo X={KEY} > .env.new; cp .env pasted")
    eventually(lambda: not re.search(f"{PASSWORD}|{re.escape(KEY)}", shell("cat .env~ .env.new pasted")))
    assert shell("echo DB_PASSWORD=mine > .env.test; cp .env .env.bak; sleep 0.5; cat .env.test; rm .env.test .env.bak") == "DB_PASSWORD=mine\n"
    shell.end()
    rows = json.dumps([row for row in owner.audit() if row["method"] == "covered_again"])
    assert all(f"project/{name}" in rows for name in [".env", ".env~", ".env.new"])


@pytest.mark.parametrize("state", ["untracked", "tracked", "tracked and edited"])
def test_git_stores_no_stand_in(repository, state):
    repository.write(".config/git/ignore", "*.mine\n")
    real = repository.write("project/my api/.env", DOTENV + f"SHOP={KEY}\n")
    if state != "untracked":
        repository.outside("git add -A; git commit -qm env")
    if state == "tracked and edited":
        repository.outside("echo C_TOKEN=uncommitted1 >> 'my api/.env'")
    before, status = real.read_text(), repository.outside("git status --porcelain; git ls-files -t").stdout
    done = repository.inside("""
        touch a.mine; git status --porcelain; echo two >> README; git add -A; git commit -qm second
        echo three >> README; git stash -qu; git checkout -qb other; git stash pop -q; git checkout -q .; git reset -q --hard
        git checkout -q main; git clean -qfd; git add -f 'my api/.env' 2>/dev/null || true; git status --porcelain; git show --format= --name-only""")
    assert done.stdout == "README\n"
    assert real.read_text() == before and repository.outside("git status --porcelain; git ls-files -t").stdout == status
    assert not re.search("DB_PASSWORD=f", repository.outside("git cat-file --batch-all-objects --batch | strings").stdout)
    assert ("git has a key of" in done.stderr) == (state != "untracked")
    assert "git has a key of" not in repository.inside("true").stderr


def test_a_new_repository_gets_no_stand_in_either(owner):
    owner.write("project/.env", DOTENV)
    assert owner.inside("git init -q; touch a; git add -A; git ls-files; mkdir /tmp/other; cd /tmp/other; git init -q; touch .env; git add -A; git ls-files").stdout == "a\n.env\n"


def test_a_key_in_the_history_is_pointed_out(repository):
    repository.write("project/.env", DOTENV)
    repository.outside("git add -A; git commit -qm env; git rm -q --cached .env; git commit -qm gone")
    assert "git has a key of" in repository.inside("true").stderr


def test_git_sees_a_tracked_file_again_once_the_last_run_has_ended(repository):
    repository.write("project/.env", DOTENV)
    repository.outside("git add -A; git commit -qm env; echo A=1 >> .env")
    first, killed = Shell(repository), Shell(repository)
    first.end()
    assert killed("git status --porcelain") == ""
    killed.process.kill(), killed.process.wait()
    repository.inside("true")
    assert repository.outside("git status --porcelain").stdout == " M .env\n"


def test_a_socket_in_the_project_is_closed_unless_it_is_granted(owner):
    connect = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"editor.sock\"); print(\"reached\")'"
    with socket.socket(socket.AF_UNIX) as editor, socket.socket(socket.AF_UNIX) as gone:
        directory = os.open(owner.project, os.O_PATH)
        editor.bind(f"/proc/self/fd/{directory}/editor.sock"), editor.listen(), gone.bind(f"/proc/self/fd/{directory}/gone.sock")
        gone.close(), os.close(directory)
        assert "reached" in owner.outside(connect).stdout
        assert owner.inside(f"test ! -S editor.sock; ! {connect}; rm gone.sock").stdout == ""
        assert "reached" in owner.inside(connect, "--allow-write", "editor.sock").stdout


def test_landlock_alone_refuses_a_project_with_a_key(owner):
    def run(*flags, code):
        return owner.run("exec", "--confine=landlock", *flags, "--", "echo", "ran", cwd=owner.project, code=code)
    assert run(code=0).stdout == "ran\n"
    owner.write("project/api/.env.production", DOTENV)
    refused = run(code=1)
    assert refused.stdout == "" and "api/.env.production" in refused.stderr and "mcp-warden import" in refused.stderr and PASSWORD not in refused.stderr
    assert run("--allow-read", "api/.env.production", code=0).stdout == "ran\n"


def test_covering_confirms_no_guess_at_a_short_secret(owner):
    owner.run("secret", "add", "short", input="hunter22\n")
    owner.write("project/guesses.env", "A=hunter21\nB=hunter22\n")
    assert owner.inside("cat guesses.env").stdout == "A=hunter21\nB=hunter22\n"
    for name in [".env", "guesses.env"]:
        owner.write(f"project/{name}", "DB_PASSWORD=hunter23\n")
    real, guessed = owner.inside("cat .env guesses.env").stdout.split()
    assert real != guessed and "hunter" not in real


def test_odd_files_neither_stop_a_start_nor_keep_their_keys(owner):
    owner.outside(f"""mkfifo .env; truncate -s 1G huge.pem; mkdir .env.d; ln -s .env.loop .env.loop
        echo A_TOKEN={PASSWORD} > "$(printf 'a\\n\\377"*.env')"; git init -q; git add a*; mkfifo .git/packed-refs""")
    owner.assert_walled_off("test -p .env; cat a*.env | grep =V", PASSWORD)


def test_no_checkout_in_mid_run_replaces_an_uncommitted_key(repository):
    repository.outside("echo A=1 > .env; git add -A; git commit -qm env; git checkout -qb other; echo A=2 > .env; git commit -qam two; git checkout -q main")
    real = repository.write("project/.env", DOTENV)
    shell = Shell(repository)
    assert "would be overwritten" in shell("git checkout other")
    assert "would be overwritten" in repository.outside("git checkout other").stderr
    shell.end()
    assert real.read_text() == DOTENV and repository.outside("git status --porcelain").stdout == " M .env\n"


def test_files_that_are_also_guarded_against_planting_lose_their_keys(repository):
    settings = json.dumps({"env": {"A_TOKEN": PASSWORD}})
    files = {".vscode/mcp.json": settings, ".claude/settings.local.json": settings, ".cursor/mcp.json": settings,
             ".envrc": f"export A_TOKEN={PASSWORD}\n", ".cargo/config.toml": f'[registry]\ntoken = "{PASSWORD}"\n'}
    for name, text in files.items():
        repository.write(f"project/{name}", text)
    repository.outside(f"git init -q sub; for top in . sub; do git -C $top remote add origin https://me:{PASSWORD}@git.test/a; done")
    repository.assert_walled_off(f"cat {' '.join(files)} .git/config sub/.git/config >/dev/null; grep -Rhs {PASSWORD[:-1]} . /run/mcp-warden-confined | grep .", PASSWORD)
    repository.inside(f"cat {' '.join(files)} .git/config sub/.git/config; git remote add other https://git.test/b")
    assert {name: (repository.project / name).read_text() for name in files} == files
    assert f":{PASSWORD}@" in repository.outside("git remote get-url origin").stdout


def test_status_names_the_covered_files(owner):
    for number in range(52):
        owner.write(f"project/app{number:02}/.env", DOTENV)
    shown = owner.inside("mcp-warden status").stdout
    assert f"  {owner.project}/app00/.env\n" in shown and "  and 2 more\n" in shown


@pytest.mark.parametrize("name, text", [
    ("config/database.yml", "development:\n  username: shop\n  password: {}\n"),
    ("shop/local_settings.py", "DATABASES = {{\n    'default': {{\n        'PASSWORD': '{}',\n    }}\n}}\n"),
    ("docker-compose.override.yml", "services:\n  db:\n    environment:\n      - POSTGRES_PASSWORD={}\n"),
    ("appsettings.Development.json", '{{"Smtp": {{"Password": "{}"}}}}'),
    ("alembic.ini", "[alembic]\nsqlalchemy.url = postgresql://shop:{}@db.example/shop\n"),
])
def test_a_frameworks_local_settings_lose_a_password_that_git_does_not_have(repository, name, text):
    repository.write(f"project/{name}", text.format(PASSWORD))
    repository.assert_walled_off(f"grep {PASSWORD[:-1]} {name}", PASSWORD)
    repository.outside(f"git add -A; git commit -qm example; touch {name}")
    assert PASSWORD in repository.inside(f"cat {name}").stdout
