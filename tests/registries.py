"""A package index and a conda channel on loopback, for the real uv and rattler to install from."""

import hashlib
import http.server
import io
import json
import os
import sys
import tarfile
import threading
import zipfile
from functools import partial
from pathlib import Path

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

# A checkout's own build backend, so that building it needs nothing from an index. It litters, as others do.
BACKEND = """
import os, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    os.makedirs("build", exist_ok=True)
    name = "speechkit-9.0-py2.py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        for module in os.listdir("speechkit"):
            wheel.write("speechkit/" + module)
        metadata = "Metadata-Version: 2.1\\nName: speechkit\\nVersion: 9.0\\n"
        wheel.writestr("speechkit-9.0.dist-info/METADATA", metadata)
        wheel.writestr("speechkit-9.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("speechkit-9.0.dist-info/RECORD", "")
    return name
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def write_checkout(folder: Path, code: str) -> Path:
    (folder / "speechkit").mkdir(parents=True, exist_ok=True)
    (folder / "speechkit/__init__.py").write_text(code)
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text(PYPROJECT)
    return folder


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        registry = self.server.registry
        registry.requests.append(self.path)
        if registry.stall_at and self.path.endswith(registry.stall_at):
            registry.stalled.set()
            registry.resume.wait(120)
        return super().send_head()

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_):
        pass  # tests kill its clients


class Registry:
    def __init__(self, folder: Path, tls=None):
        self.folder = folder
        self.requests = []
        self.stall_at = None
        self.stalled, self.resume = threading.Event(), threading.Event()
        self._conda = {}
        (folder / "channel/noarch").mkdir(parents=True)
        self._server = Server(("127.0.0.1", 0), partial(Handler, directory=folder))
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.resume.set()
        self._server.shutdown()
        self._server.server_close()

    def add_wheel(self, name, version, *requires, code="") -> Path:
        path = self.folder / "simple" / name / f"{name.replace('-', '_')}-{version}-py2.py3-none-any.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: asr"]
        metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
        information = f"{name.replace('-', '_')}-{version}.dist-info"
        files = {
            f"{name}/__init__.py": f"__version__ = {version!r}\n{code}",
            f"{information}/METADATA": "\n".join(metadata) + "\n",
            f"{information}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{information}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{information}/RECORD"])
        with zipfile.ZipFile(path, "w") as wheel:
            for file, text in files.items():
                wheel.writestr(file, text)
        return path

    def add_source(self, name, version, backend):
        files = {
            "pyproject.toml": PYPROJECT,
            "backend.py": backend,
        }
        path = self.folder / "simple" / name / f"{name}-{version}.tar.gz"
        _pack(path, "w:gz", {f"{name}-{version}/{file}": text for file, text in files.items()})

    def add_python(self):
        """A conda package that leads to the tests' own Python: a real one is 50 MB."""
        script = f'#!/bin/sh\nexec "{os.path.realpath(sys._base_executable)}" "$@"\n'
        self.add_program("python", f"{PYTHON}.0", script)

    def add_program(self, name, version, script):
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": []}
        record |= {"subdir": "noarch", "noarch": "generic", "timestamp": 1_700_000_000_000}
        paths = {"paths_version": 1, "paths": [{"_path": f"bin/{name}", "path_type": "hardlink"}]}
        files = {"info/index.json": json.dumps(record), "info/paths.json": json.dumps(paths)}
        path = self.folder / "channel/noarch" / f"{name}-{version}-0.tar.bz2"
        _pack(path, "w:bz2", {**files, f"bin/{name}": script})
        self._conda[path.name] = {**record, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
        (path.parent / "repodata.json").write_text(json.dumps({"packages": self._conda}))


def _pack(path, mode, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(text.encode()), 0o755, 1_700_000_000
            archive.addfile(member, io.BytesIO(text.encode()))
