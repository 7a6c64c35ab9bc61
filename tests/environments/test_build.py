import json
import ssl
import subprocess
from pathlib import Path

import pytest

from oddclip.environments.lock import Lock, read_lock, render_lock
from oddclip.environments.mirrors import index_variables
from oddclip.errors import HarnessError, UsageError
from registries import BACKEND, PYTHON, Registry


def test_a_lock_holds_versions_when_newer_ones_appear(kit, registry):
    assert kit.oddclip("env", "lock", "kit").returncode == 0
    pins = {"speechkit": "1.0", "features": "1.0", "decoder": "1.0"}
    assert read_lock(kit.lock) == Lock({"python": f"{PYTHON}.0"}, pins)
    assert "127.0.0.1" not in kit.lock.read_text()
    registry.add_wheel("features", "2.0")
    assert kit.show('v("features"), v("decoder")') == "1.0 1.0"
    assert any("building the environment of kit 1.0" in line for line in kit.log.messages)
    size = read_lock(kit.lock).megabytes
    assert kit.log.messages[1] == f"  4 packages, about {size} MB on disk"


def test_a_warm_run_asks_nothing_of_the_network_and_keeps_its_bytecode(kit, registry, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    folder = kit.prepare().python.parent.parent
    registry.requests.clear()
    kit.log.clear()
    compiled = Path(kit.show('__import__("speechkit").__cached__'))
    assert (registry.requests, kit.log.messages) == ([], [])
    assert compiled.is_file()
    assert compiled.is_relative_to(folder)


def test_environments_share_bytecode_and_each_names_its_own_files(kit, registry):
    registry.add_wheel("features", "1.0", code="def function(): pass")
    question = 'os.path.realpath((m := __import__("features")).__cached__), '
    question += 'm.function.__code__.co_filename, sep="\\n"'
    first = kit.show(question).splitlines()
    kit.ask_for('pypi = ["features"]')
    second = kit.show(question).splitlines()
    assert first[0] == second[0]
    assert Path(second[1]).is_relative_to(kit.prepare().python.parent.parent)


def test_packages_come_without_dependencies_or_isolation_where_asked(kit, registry):
    registry.add_wheel("old", "1.0", "vanished")
    registry.add_source(
        "speechkit", "9.0", "import features, os\nos.makedirs('speechkit', exist_ok=True)\n" + BACKEND
    )
    kit.ask_for('pypi = ["features"]\npypi_no_deps = ["old"]\npypi_no_isolation = ["speechkit==9.0"]')
    assert kit.show('v("old"), __import__("importlib.metadata").metadata.version("speechkit")') == "1.0 9.0"


def test_programs_from_conda_are_on_the_path_at_their_locked_version(kit, registry):
    for version in "12":
        registry.add_program("trainer", version, f"#!/bin/sh\necho trainer {version}\n")
    kit.ask_for('conda = ["trainer"]')
    kit.lock.parent.mkdir()
    kit.lock.write_text(render_lock(Lock({"python": f"{PYTHON}.0", "trainer": "1"})))
    assert kit.show('os.popen("trainer").read()') == "trainer 1"


@pytest.mark.parametrize(
    ("lock", "complaint"),
    [
        (
            f'[conda]\npython = "{PYTHON}.0"\n[pypi]\nspeechkit = "0.9"',
            "does not give speechkit.*env lock kit",
        ),
        ('[conda]\npython = "3.1.0"\n[pypi]\nspeechkit = "1.0"', "does not give Python"),
        ('[pypi]\nspeechkit = "1.0\\n--no-index"', "pypi.speechkit.*plain version"),
        ("format = 2", "upgrade oddclip"),
        ("<<<<<<< HEAD", "not valid TOML"),
    ],
)
def test_a_lock_that_does_not_fit_is_refused(kit, registry, lock, complaint):
    kit.lock.parent.mkdir()
    kit.lock.write_text(lock)
    with pytest.raises(UsageError, match=f"1.0.toml.*{complaint}"):
        kit.prepare()


def test_pips_mirror_serves_uv_unless_uv_has_its_own(registry, tmp_path, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {registry.url}/for-pip\n")
    (tmp_path / "uv.toml").write_text("")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    assert index_variables()["UV_DEFAULT_INDEX"].endswith("/for-pip")
    (tmp_path / "uv.toml").write_text(f'[[index]]\nurl = "{registry.url}/for-uv"\ndefault = true\n')
    assert set(index_variables().values()) == {f"{registry.url}/for-uv"}


@pytest.mark.slow
def test_mirrors_with_a_companys_certificate_need_its_bundle(kit, registry, tmp_path, monkeypatch):
    def certificate(name, *options):
        command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name}"
        )
        subprocess.run([*command.split(), *options], check=True, capture_output=True)

    certificate("company")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certificate("mirror", "-CA", "company.pem", "-CAkey", "company.key", *extensions)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("mirror.pem", "mirror.key")
    mirror = Registry(tmp_path / "mirror", tls)
    mirror.add_python()
    mirror.add_wheel("speechkit", "1.0")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{mirror.url}/simple")
    monkeypatch.setenv("ODDCLIP_CONDA_CHANNEL", f"{mirror.url}/channel")
    try:
        with pytest.raises(HarnessError, match="ODDCLIP_CA_BUNDLE"):
            kit.prepare()
        monkeypatch.setenv("ODDCLIP_CA_BUNDLE", "company.pem")
        assert kit.show('v("speechkit")') == "1.0"
    finally:
        mirror.close()


@pytest.mark.slow
def test_env_lists_and_removes_what_it_built(kit, registry, tmp_path):
    def kinds():
        rows = json.loads(kit.oddclip("env", "list", "--json").stdout)["environments"]
        return [row["kind"] for row in rows]

    python = Path(json.loads(kit.oddclip("env", "build", "kit", "--json").stdout)["built"][0]["place"])
    assert kinds() == ["environment", "python"]
    wrong = kit.oddclip("env", "remove", "kti")
    assert (wrong.returncode, python.exists()) == (2, True)
    assert "did you mean 'kit'" in wrong.stderr
    assert kit.oddclip("env", "remove", "kit").returncode == 0
    assert kinds() == ["python"]
    (tmp_path / "the cache/notes.txt").write_text("not oddclip's")
    kit.oddclip("env", "remove", "all")
    assert kinds() == []
    assert (tmp_path / "the cache/notes.txt").exists()


def test_doctor_fails_only_for_what_the_settings_need(kit, registry):
    assert kit.oddclip("doctor", "kit").returncode == 0
    done = kit.oddclip("doctor", "kit", "--runtime", "docker", "--python", "nowhere", "--json")
    missing = {
        each["name"]: each["detail"]
        for each in json.loads(done.stdout)["checks"]
        if each["status"] == "missing"
    }
    assert (done.returncode, set(missing)) == (1, {"docker", "python"})
    assert "start one" in missing["docker"]
    assert registry.requests == []


@pytest.mark.toolkit
def test_python_2_gets_its_libraries_through_pip(kit, tmp_path, monkeypatch):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "the cache"))
    kit.ask_for('pypi = ["six==1.16.0"]', python="2.7")
    assert kit.oddclip("env", "lock", "kit").returncode == 0
    assert read_lock(kit.lock).pypi == {"six": "1.16.0"}
    assert kit.show('sys.version[:3] + " " + v("six")') == "2.7 1.16.0"
    assert kit.show('v("six")', "six==1.15.0") == "1.15.0"
