"""The client scenarios of MCP's own conformance suite. It needs a newer Node.js than Debian has."""

import os
import subprocess
import sys

import pytest
from conda_servers import PROGRAMS

from support.common import BINARY, PROJECT, TOOLS

SUITE = [PROGRAMS.parent / "node/bin/node", TOOLS / "node/node_modules/@modelcontextprotocol/conformance/dist/index.js"]
# `sse-retry` is left out since it asserts a speed, and the scenarios of extensions since we offer none of those.
SCENARIOS = ["initialize", "tools_call", "elicitation-sep1034-client-defaults"] + [f"auth/{name}" for name in """
    metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration resource-mismatch
    scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit
    token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none offline-access-scope offline-access-not-supported
    2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback
""".split()]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_client_scenario_passes(home, scenario):
    client = f"{sys.executable} -B {PROJECT}/tests/clients/conformance_client.py"
    env = {"PATH": os.defpath, "PYTHONPATH": str(PROJECT / "tests"), "MCP_WARDEN_TEST_BINARY": str(BINARY)}
    done = subprocess.run([*SUITE, "client", "--scenario", scenario, "--command", client, "--timeout", "120000"], env=env, cwd=home,
                          capture_output=True, text=True)
    assert done.returncode == 0 and " 0 failed, 0 warnings" in done.stdout + done.stderr, done.stdout + done.stderr
