"""The real Claude Code and Codex, confined, against stand-ins for their models. `--only-presets` keeps them off the network."""

import json
import os
import subprocess

import pexpect
import pytest

from support.common import KEY, TOOLS, http_preset
from support.programs import program_preset
from support.upstream import reply

MODEL_KEY = "sk-real-7Hq2LmX9vBn4Kp1ZwT6yRc3D"
QUIET_CODEX = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\n"
CALL = {"preset_name": "api", "method": "GET", "path": "/ok"}


def events(*items):
    return reply("".join(f"event: {item['type']}\ndata: {json.dumps(item)}\n\n" for item in items).encode(), content_type="text/event-stream")


def anthropic(steps):
    """Calls one tool in each turn, and then ends."""
    def respond(request):
        asked = json.loads(request.body or "{}")
        done = request.body.count(b'"type":"tool_result"')
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "finished"}, "end_turn"
        if asked.get("tools") and done < len(steps):
            name, arguments = steps[done]
            block, reason = {"type": "tool_use", "id": f"toolu_{done}", "name": name, "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{done}", "type": "message", "role": "assistant", "model": asked.get("model"), "content": [], "usage": usage}
        return events({"type": "message_start", "message": message}, {"type": "content_block_start", "index": 0, "content_block": block},
                      {"type": "content_block_delta", "index": 0, "delta": delta}, {"type": "content_block_stop", "index": 0},
                      {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"})
    return respond


def openai(steps):
    def respond(request):
        done = sum(item.get("type", "").endswith("_call_output") for item in json.loads(request.body)["input"])
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "finished"}]}
        if done < len(steps):
            item = {"call_id": f"call_{done}", **steps[done]}
        return events({"type": "response.created", "response": {"id": f"r{done}"}}, {"type": "response.output_item.done", "item": item},
                      {"type": "response.completed", "response": {"id": f"r{done}"}})
    return respond


@pytest.fixture
def project(warden, home):
    (home / "project").mkdir(), (home / "project/note.txt").write_text("before\n")
    (home / ".ssh").mkdir(), (home / ".ssh/id").write_text("private")
    subprocess.run(["git", "init", "-q", home / "project"], check=True)
    warden.env["PATH"] = os.pathsep.join([str(TOOLS / "node/node_modules/.bin"), str(warden.binary.parent), os.environ["PATH"]])
    return home / "project"


@pytest.fixture(params=["--confine", "--confine=landlock"])
def confine(request):
    return request.param


def run_agent(warden, confine, project, upstream, model, variable, words, env):
    config = http_preset(upstream.url) + program_preset(model, "model", env=[variable], auth={"type": "bearer", "secret": "model"}, allowed_paths=["/v1/.*"])
    warden.set_up(config, key=KEY, model=MODEL_KEY)
    done = warden.run("exec", confine, "--only-presets", "--", *words, cwd=project, env={variable: MODEL_KEY, **env})
    assert "finished" in done.stdout and (project / "note.txt").read_text() == "after\n", done
    placeholder, refusal = (project / "shell.txt").read_text().splitlines()
    assert placeholder.startswith("sk-") and placeholder != MODEL_KEY and ("No such file" if confine == "--confine" else "Permission denied") in refusal
    assert upstream.last.headers["authorization"] == f"Bearer {KEY}" and b"from the upstream" in model.last.body
    assert {request.headers["authorization"] for request in model.requests} == {f"Bearer {MODEL_KEY}"}
    assert not warden.files_holding(MODEL_KEY) and not warden.files_holding(KEY)
    return done


def shell(variable):
    return f"(echo ${variable}; cat ~/.ssh/id) >shell.txt 2>&1"


def test_claude_code(warden, confine, project, upstream, https):
    upstream.answer({"said": "from the upstream"})
    note = str(project / "note.txt")
    https.respond = anthropic([("Read", {"file_path": note}), ("Edit", {"file_path": note, "old_string": "before", "new_string": "after"}),
                               ("Bash", {"command": shell("ANTHROPIC_API_KEY")}), ("mcp__mcp-warden__proxy_http", CALL)])
    (warden.home / ".claude.json").write_text("{}")
    warden.run("install", "claude-code")
    words = ["claude", "--allowedTools", "Read,Edit,Bash,mcp__mcp-warden", "--permission-mode", "acceptEdits", "--print", "work"]
    done = run_agent(warden, confine, project, upstream, https, "ANTHROPIC_API_KEY", words, {"ANTHROPIC_BASE_URL": https.url})
    assert "Dropped" not in done.stderr and "seems to hold a key" not in done.stderr


def test_claude_code_takes_a_full_result_whole(warden, project, upstream, https):
    upstream.answer([{"id": number, "text": f"word{number} " * 20} for number in range(2000)])
    https.respond = anthropic([("mcp__mcp-warden__proxy_http", CALL)])
    (warden.home / ".claude.json").write_text("{}")
    warden.set_up(http_preset(upstream.url) + program_preset(https, "model", env=["ANTHROPIC_API_KEY"], allowed_paths=["/v1/.*"])).run("install", "claude-code")
    last = warden.serve().http()["body"][-1]["text"]
    warden.run("exec", "--confine", "--only-presets", "--", "claude", "--allowedTools", "mcp__mcp-warden", "--print", "work", cwd=project, env={"ANTHROPIC_BASE_URL": https.url})
    assert last.encode() in https.last.body


def test_codex(warden, confine, project, upstream, https):
    upstream.answer({"said": "from the upstream"})
    patch = "*** Begin Patch\n*** Update File: note.txt\n@@\n-before\n+after\n*** End Patch"

    def function(name, arguments, **more):
        return {"type": "function_call", "name": name, "arguments": json.dumps(arguments), **more}
    https.respond = openai([function("exec_command", {"cmd": f"apply_patch <<'END'\n{patch}\nEND"}),
                            function("exec_command", {"cmd": f"test -t 0 && {shell('OPENAI_API_KEY')}", "tty": True}),
                            function("proxy_http", CALL, namespace="mcp__mcp_warden")])
    (warden.home / ".codex").mkdir()
    (warden.home / ".codex/config.toml").write_text(f"""{QUIET_CODEX}model = "stand-in"\nmodel_provider = "here"
[model_providers.here]\nname = "here"\nbase_url = "{https.url}/v1"\nenv_key = "OPENAI_API_KEY"\n""")
    warden.run("install", "codex")
    words = ["codex", "exec", "--sandbox", "danger-full-access", "-c", 'mcp_servers.mcp-warden.default_tools_approval_mode="approve"', "work"]
    done = run_agent(warden, confine, project, upstream, https, "OPENAI_API_KEY", words, {})
    # It installs skills of its own at its first start.
    reaches_the_owner = confine == "--confine=landlock"
    assert (f"{warden.home}/.codex/skills changed" in done.stderr) == (warden.home / ".codex/skills").exists() == reaches_the_owner


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_conversation_from_outside_goes_on_inside(warden, project, https, agent):
    https.respond = anthropic([]) if agent == "claude" else openai([])
    warden.set_up(program_preset(https, env=["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], allowed_paths=["/v1/.*"]))
    (warden.home / ".claude.json").write_text("{}"), (warden.home / ".codex").mkdir()
    (warden.home / ".codex/config.toml").write_text(f"""{QUIET_CODEX}model = "stand-in"\nmodel_provider = "here"
[model_providers.here]\nname = "here"\nbase_url = "{https.url}/v1"\nenv_key = "OPENAI_API_KEY"\n""")
    start, resume = (["--print"], ["--continue", "--print"]) if agent == "claude" else (["exec"], ["exec", "resume", "--last"])
    env = {"ANTHROPIC_BASE_URL": https.url, "DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    for flags, words, said in [([], start, "said-outside"), (["--confine"], resume, "said-inside"), (["--confine"], resume, "said-last")]:
        warden.run("exec", *flags, "--only-presets", "--", agent, *words, said, cwd=project, env=env)
    assert b"said-outside" in https.last.body and b"said-inside" in https.last.body
    assert [file for file in warden.files_holding("said-inside") if file.is_relative_to(warden.home / f".{agent}")] == []


def test_claude_code_saves_its_login_through_the_shared_file(warden, project):
    """A server's client secret is kept in that file too, and can be saved with no network."""
    login = warden.home / ".claude/.credentials.json"
    login.parent.mkdir(), login.write_text(json.dumps({"claudeAiOauth": {"refreshToken": "of-the-owner"}})), (warden.home / ".claude.json").write_text("{}")
    add = "claude mcp add --transport http --client-id one --client-secret wiki http://127.0.0.1:9/mcp"
    warden.set_up("").run("exec", "--confine", "--only-presets", "--profile", "claude", "--", "sh", "-c", f"MCP_CLIENT_SECRET=saved-inside {add}", cwd=project)
    assert "of-the-owner" in login.read_text() and warden.files_holding("saved-inside") == [login]
    assert (warden.home / ".claude.json").read_text() == "{}"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_full_screen_starts_with_no_question_of_ours(warden, project, https, agent):
    https.respond = anthropic([]) if agent == "claude" else openai([])
    warden.set_up(program_preset(https, env=["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], allowed_paths=["/v1/.*"]))
    (warden.home / ".claude.json").write_text(json.dumps({"hasCompletedOnboarding": True, "projects": {str(project): {"hasTrustDialogAccepted": True}}}))
    (warden.home / ".codex").mkdir()
    (warden.home / ".codex/config.toml").write_text(f"""{QUIET_CODEX}model = "stand-in"\nmodel_provider = "here"\nsandbox_mode = "danger-full-access"
[model_providers.here]\nname = "here"\nbase_url = "{https.url}/v1"\nenv_key = "OPENAI_API_KEY"\n[projects."{project}"]\ntrust_level = "trusted"\n""")
    program, *rest = warden.command("exec", "--confine", "--only-presets", "--", agent, "work")
    screen = pexpect.spawn(program, rest, env={**warden.env, "TERM": "xterm", "ANTHROPIC_BASE_URL": https.url}, cwd=project, encoding="utf-8", timeout=90)
    screen.expect("finished")
    assert "seems to hold a key" not in screen.before
    screen.close(force=True)
