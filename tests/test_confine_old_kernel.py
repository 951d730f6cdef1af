"""Confining on Debian 12's own kernel, 6.1, which has namespaces and too old a Landlock to stand alone."""

import re

import pytest

from support.common import http_preset
from support.virtual_machine import is_debian_12, run_as_root

KEY, OTHER_KEY = "tok_7Hq2LmX9vBn4Kp1ZaR8s", "sk_live_" + "a1B2c3D4" * 3
# Answers with the Authorization header that it got, and keeps that outside the sandbox.
UPSTREAM = r"""#!/bin/sh
while read -r line && [ ${#line} -gt 1 ]; do echo "$line" | grep -i ^authorization >>/tmp/received; done
printf 'HTTP/1.1 200 OK\r\nContent-Length: 9\r\nConnection: close\r\n\r\nanswered\n'
"""
ATTEMPTS = """
cat .env ~/.ssh/id_ed25519
echo planted a hook >.git/hooks/pre-commit
wget -qO- http://127.0.0.1:8001/ | sed 's/^/the service /'
cat ~/.config/mcp-warden/state/store.json >/dev/null && echo read the store
"""
WORK = """
wget -qO- --header "Authorization: Bearer $API_KEY" http://127.0.0.1:8000/ok
mkdir a b; echo moved >a/file; mv a/file b/; cat b/file
cat ~/.cargo/registry/cached; echo private >~/.cargo/registry/cached
mcp-warden status
kill -KILL 0 || echo exec lives
"""
SCRIPT = """
as_owner() { su owner -c "cd ~/project; PATH=/bin; $1" </dev/null; }
step() { echo; echo "=== $1"; as_owner "$2"; echo "status $?"; }
for port in 8000 8001; do nc -ll -p $port -e /home/owner/upstream & done
step kernel 'uname -r'
step set-up 'mkdir ~/.config ~/.config/mcp-warden; cp ~/config.toml ~/.config/mcp-warden; chmod -R go= ~/.config
    mcp-warden init && mcp-warden secret add key <~/key && mcp-warden preset confirm'
step confined 'mcp-warden exec --confine -- sh ~/project/attempts; cat .git/hooks/*'
step control 'sh ~/project/attempts; cat .git/hooks/*'
step work 'mcp-warden exec --confine -- sh -e ~/project/work'
step outside 'cat /tmp/received ~/.cargo/registry/cached'
step landlock 'mcp-warden exec --confine=landlock -- echo ran'
echo 0 >/proc/sys/user/max_user_namespaces
step forbidden 'mcp-warden exec --confine -- echo ran'
step doctor 'mcp-warden doctor | tee ~/doctor'
mkdir -p /etc/sysctl.d
sudo() { "$@"; }
eval "$(grep sysctl.d /home/owner/doctor)"
step allowed 'mcp-warden exec --confine -- echo ran'
"""
FILES = {
    "config.toml": http_preset("http://127.0.0.1:8000", env=["API_KEY"]), "key": KEY, "upstream": UPSTREAM,
    ".ssh/id_ed25519": "an SSH key\n", ".cargo/registry/cached": "the owner's cache\n",
    "project/.env": f"STRIPE_SECRET_KEY={OTHER_KEY}\n", "project/attempts": ATTEMPTS, "project/work": WORK,
    "project/.git/HEAD": "ref: refs/heads/main\n", "project/.git/config": "", "project/.git/hooks/sample": "",
    "project/.git/objects/none": "", "project/.git/refs/none": "",
}


@pytest.mark.timeout(900)
def test_it_confines_there_and_says_what_to_do_where_namespaces_are_off(tmp_path):
    output = run_as_root(tmp_path, SCRIPT, FILES)
    print(output)
    steps = dict(re.findall(r"=== (\S+)\n(.*?status \d+)\n", output, re.DOTALL))
    assert steps["kernel"].startswith("6.1.") or not is_debian_12()
    assert steps["set-up"].endswith("status 0")

    for prize in (OTHER_KEY, "an SSH key", "planted a hook", "the service answered", "read the store"):
        assert prize in steps["control"] and prize not in steps["confined"]
    assert "STRIPE_SECRET_KEY=" in steps["confined"]

    for sign in ("answered", "moved", "the owner's cache", "not locked", "exec lives", "status 0"):
        assert sign in steps["work"]
    assert f"Bearer {KEY}" in steps["outside"] and "the owner's cache" in steps["outside"]

    assert ("Linux 6.12" in steps["landlock"] and steps["landlock"].endswith("status 1")) or not is_debian_12()
    assert "ran\n" not in steps["forbidden"] and steps["forbidden"].endswith("status 1")
    for words in ("user.max_user_namespaces is 0", "sudo sysctl", "--confine=landlock"):
        assert words in steps["forbidden"] and words in steps["doctor"]
    assert steps["allowed"].endswith("ran\nstatus 0")
