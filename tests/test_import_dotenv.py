"""import, for keys in .env files."""

import tomllib

import pytest

from support.programs import Run

OPENAI, GITHUB = "sk-proj-" + "Zq7Lm2Xw9Rt4" * 4, "ghp_" + "Hk3Vb8Nc5Js1" * 3
TEXT = f"# Settings\nPORT=8080\nexport OPENAI_API_KEY='{OPENAI}' # from the dashboard\nCI_BOT={GITHUB}\nOWN_TOKEN=Qw8Er5Ty2Ui9Op4As\n"


def presets(warden):
    return {preset["name"]: preset for preset in tomllib.loads(warden.config.read_text())["preset"]}


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")], ids=["plain", "windows"])
def test_keys_of_known_services_become_presets(warden, encode):
    path = warden.home / ".env"
    path.write_bytes(encode(TEXT))
    assert "import --dotenv" in warden.run("scan").stdout and "https://api.openai.com" in warden.run("import", "--dry-run").stdout
    assert "--dotenv" in warden.run("import", "--yes").stderr and path.read_bytes() == encode(TEXT)
    warden.run("import", "--yes", "--dotenv")
    assert path.read_bytes() == encode(
        "# Settings\nPORT=8080\n# OPENAI_API_KEY comes from: mcp-warden exec --preset openai-chat -- COMMAND # from the dashboard\n"
        "# CI_BOT comes from: mcp-warden exec --preset github-read -- COMMAND\nOWN_TOKEN=Qw8Er5Ty2Ui9Op4As\n")
    assert warden.files_holding(OPENAI) == warden.files_holding(GITHUB) == []
    env = Run(warden).env
    assert env["OPENAI_API_KEY"].startswith("sk-proj-") and env["OPENAI_API_KEY"] != OPENAI and env["CI_BOT"] != GITHUB


def test_on_a_terminal_it_is_offered(warden):
    (warden.home / ".env").write_text(TEXT), warden.run("init", "--store", "file")
    warden.on_terminal("import", dialogue=[("into presets? [y/N]", "n")], code=1)
    assert (warden.home / ".env").read_text() == TEXT
    warden.on_terminal("import", dialogue=[("into presets? [y/N]", "y")])
    assert set(presets(warden)) == {"openai-chat", "github-read"}


def test_another_key_gets_another_preset_and_the_same_key_shares_one(warden):
    for text in [f"GH_TOKEN={GITHUB}\nMINE={GITHUB}\n", f"GH_TOKEN={GITHUB[:-1]}x\n"]:
        (warden.home / ".env").write_text(text), warden.run("import", "--yes", "--dotenv")
    found = {name: (preset["auth"]["secret"], preset["env"][-1]) for name, preset in presets(warden).items()}
    assert found == {"github-read": ("gh_pat", "MINE"), "github-read-2": ("gh_pat_2", "GITHUB_TOKEN")}


def test_a_server_that_a_neighbouring_file_names_counts(warden):
    (warden.home / ".env").write_text(f"OPENAI_API_KEY={OPENAI}\n"), (warden.home / ".env.local").write_text("openai_base_url=https://a.test\n")
    assert "Nothing to import" in warden.run("import", "--yes", "--dotenv").stderr


@pytest.mark.parametrize("text", [
    f"OPENAI_API_KEY={OPENAI}\nOPENAI_BASE_URL=https://models.test\n",
    f"GH_TOKEN={GITHUB}\nGH_TOKEN={GITHUB}x\n",
], ids=["own server", "set twice"])
def test_a_key_whose_service_is_in_doubt_stays(warden, text):
    (warden.home / ".env").write_text(text)
    assert "Nothing to import" in warden.run("import", "--yes", "--dotenv").stderr and (warden.home / ".env").read_text() == text
