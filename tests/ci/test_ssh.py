"""A pool of runners through pytest-xdist, against a real sshd on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from user_project import eventually

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not SSHD, reason="needs sshd (Debian's openssh-server)")


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture
def ssh_config(tmp_path):
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "sshd").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nUsePAM yes\n"
    )
    (tmp_path / "hosts").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "ssh").write_text(
        f"Host runner\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nBatchMode yes\n"
        f"IdentityFile {tmp_path}/user\nUserKnownHostsFile {tmp_path}/hosts\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # root's sshd demands it
    server = subprocess.Popen([SSHD, "-D", "-e", "-f", tmp_path / "sshd"])
    eventually(lambda: server.poll() is not None or is_listening(port))
    yield tmp_path / "ssh"
    server.terminate()
    server.wait()


def test_remote_workers_run_the_cases_and_the_controller_records(project, ssh_config):
    project.step("""
        def step(batch):
            return len(os.environ["SSH_CONNECTION"]) / (batch.clips[0].samples // 1000)
    """)
    worker = f"ssh=runner//ssh_config={ssh_config}//python={sys.executable}//chdir={project.folder}"
    status, results = project.run_json(
        "train.py:step",
        "-k",
        "stereo and not fitted or no-samples",
        "--tx",
        f"2*{worker}",
        "--known=known.toml",
        "--record",
    )
    assert status == 0
    assert [result["verdict"] for result in results.values()] == ["trained"] * 3 + ["crashed"]
    assert "no-samples" in (project.folder / "known.toml").read_text()
