"""A host that `ssh` reaches: passwords, second factors, algorithms, ports and older key files."""

from contextlib import closing

import pytest

from support.common import MARK
from support.servers import PASSWORD, Sshd, SshdWithPasswords

PASSWORD_ONLY = "PubkeyAuthentication no\nPasswordAuthentication yes\nKbdInteractiveAuthentication no\n"
INTERACTIVE = "UsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication yes\n"


def calls(warden, sshd, presets, **secrets):
    config = "".join(sshd.preset(name, **keys) for name, keys in presets.items())
    agent = warden.set_up(config, **{"ssh_key": sshd.key, "password": PASSWORD, "wrong": "not-the-password-4x7", **secrets}).serve()
    return lambda name, command="id -un": agent.call("ssh_exec", preset_name=name, command=command)


@pytest.mark.parametrize("settings", [PASSWORD_ONLY, INTERACTIVE + "PubkeyAuthentication no\n"], ids=["password", "keyboard-interactive"])
def test_a_password_from_the_store(warden, settings):
    with closing(SshdWithPasswords(settings)) as sshd:
        (sshd.dir / "echo").write_text(PASSWORD)
        call = calls(warden, sshd, {"right": dict(user="device", secret=None, password_secret="password"), "key": dict(user="device"),
                                    "wrong": dict(user="device", secret=None, password_secret="wrong"), "misplaced": dict(user="device", secret="password")})
        assert call("right")["stdout"] == "device\n" and call("right", f"cat {sshd.dir}/echo")["stdout"] == MARK
        assert "the server refused the password" in call("wrong").error and (sshd.dir / "log").read_text().count("Failed ") <= 1
        assert "takes only these logins" in call("key").error and "`password_secret`" in call("misplaced").error


@pytest.mark.parametrize("order", ["publickey,keyboard-interactive", "keyboard-interactive,publickey"])
def test_a_second_factor_is_given_or_named(warden, order):
    with closing(SshdWithPasswords(INTERACTIVE + f"AuthenticationMethods {order}\n")) as sshd:
        first = {} if order.startswith("publickey") else dict(secret=None, password_secret="password")
        call = calls(warden, sshd, {"both": dict(user="device", password_secret="password"), "first": dict(user="device", **first)})
        assert call("both")["stdout"] == "device\n"
        assert f"wants a second factor: {order.split(',')[1]}" in (error := call("first").error) and "authorized_keys" not in error


def test_a_further_question_is_not_answered(warden):
    with closing(SshdWithPasswords(INTERACTIVE, pam="auth required pam_unix.so nodelay\nauth required pam_stress.so\n")) as sshd:
        error = calls(warden, sshd, {"box": dict(user="device", secret=None, password_secret="password")})("box").error
    assert 'the server asks "STRESS Password: "' in error and "second factor" in error


@pytest.mark.parametrize("settings", [
    *(f"KexAlgorithms {name}" for name in ("ecdh-sha2-nistp256", "ecdh-sha2-nistp384", "ecdh-sha2-nistp521", "diffie-hellman-group16-sha512", "diffie-hellman-group18-sha512",
                                           "diffie-hellman-group14-sha256", "diffie-hellman-group-exchange-sha256", "sntrup761x25519-sha512@openssh.com")),
    "Ciphers aes128-gcm@openssh.com", "Ciphers aes128-ctr\nMACs hmac-sha1"])
def test_a_server_with_one_algorithm(warden, settings):
    with closing(Sshd(settings=settings + "\n")) as sshd:
        assert calls(warden, sshd, {"box": {}})("box")["exit_code"] == 0


def test_an_outdated_algorithm_is_named(warden):
    with closing(Sshd(settings="KexAlgorithms diffie-hellman-group1-sha1\n")) as sshd:
        assert "It has: diffie-hellman-group1-sha1" in calls(warden, sshd, {"box": {}})("box").error


def test_the_bare_host_counts_on_a_port_that_has_no_entry(warden, sshd, home):
    right, other = sshd.public("host"), sshd.public("other")
    files = {"bare": f"127.0.0.1 {right}", "another": f"127.0.0.1 {other}", "own": f"127.0.0.1 {right}\n{sshd.name} {other}",
             "revoked": f"127.0.0.1 {right}\n@revoked {sshd.name} {right}"}
    for name, text in files.items():
        (home / name).write_text(text)
    call = calls(warden, sshd, {name: dict(known_hosts=home / name) for name in files})
    assert call("bare")["exit_code"] == 0 and "is unknown" in call("another").error and "CHANGED" in call("own").error and "@revoked" in call("revoked").error


def test_keys_in_openssls_older_form(warden, sshd):
    keys = {kind: sshd.new_key("-m", "PEM", "-t", kind, passphrase=PASSWORD) for kind in ("rsa", "ecdsa")}
    for cipher in ("aes256", "des3"):
        keys[cipher] = sshd.run("openssl", "ec", "-in", "client", "-passin", f"pass:{PASSWORD}", f"-{cipher}", "-passout", f"pass:{PASSWORD}")
    keys |= {"crlf": keys["ecdsa"].replace("\n", "\r\n"), "plain": sshd.new_key("-m", "PEM", "-t", "ecdsa")}
    presets = {name: dict(secret=name, passphrase_secret="password") for name in keys}
    call = calls(warden, sshd, presets | {"wrong": dict(secret="ecdsa", passphrase_secret="wrong"), "none": dict(secret="ecdsa")}, **keys)
    assert [call(name)["exit_code"] for name in ("rsa", "ecdsa", "aes256", "crlf", "plain")] == [0] * 5
    assert "ssh-keygen -p" in call("des3").error and "`passphrase_secret` opens" in call("wrong").error and "is encrypted" in call("none").error
