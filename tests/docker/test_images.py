import json
import os
import shutil
from pathlib import Path

import pytest

import registries
from oddclip.environments.lock import Lock
from oddclip.errors import HarnessError
from oddclip.runtimes.docker import runtime as docker_runtime
from oddclip.runtimes.docker.container import Container
from oddclip.runtimes.docker.images import PYTHON, build_image
from oddclip.runtimes.docker.request import Request, worker_request
from oddclip.runtimes.docker.runtime import open_docker
from oddclip.runtimes.runtime import Launch, Target
from oddclip.toolkits.toolkit import Release, Toolkit
from registries import Registry, write_checkout

pytestmark = pytest.mark.docker
SYSTEM_PATH = "ENV PATH=/usr/bin:/bin"


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path / "registry")
    yield registry
    registry.close()


def test_toolkits_share_layers_and_no_image_keeps_a_mirrors_password(
    engine, image, project, registry, tmp_path, caplog
):
    if os.environ.get("ODDCLIP_BUILD_NETWORK") != "host":
        pytest.skip("needs a build that can reach loopback")
    version = f"0.{registry.url.rpartition(':')[2]}"  # new to the engine
    registry.add_wheel("torch", version)
    registry.add_wheel("speechkit", "1.0", "torch")
    registry.add_wheel("speechkit", "2.0", "torch")
    registry.add_wheel("other", "1.0", "torch")
    variables = {
        "UV_DEFAULT_INDEX": registry.url.replace("//", "//user:secret@") + "/simple",
        "UV_CACHE_DIR": str(tmp_path / "uv"),
        "UV_TORCH_BACKEND": "",
    }
    caplog.set_level("INFO", "oddclip")
    names = []
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            for package in ("speechkit", "other", "speechkit"):
                caplog.clear()
                release = Release("1", Path(os.devnull), registries.PYTHON, pypi=(package,))
                lock = Lock({}, {"torch": version, package: "1.0"})
                names.append(build_image(engine, f"tests-{package}", release, lock))
        assert (names[2], caplog.messages) == (names[0], [])
        first, second = (engine.api.inspect_image(name)["RootFS"]["Layers"] for name in names[:2])
        assert first[:-1] == second[:-1]
        assert first[:-2] == engine.api.inspect_image(image)["RootFS"]["Layers"]
        assert "secret" not in json.dumps([engine.api.inspect_image(names[0]), engine.api.history(names[0])])
        assert project.attempt("steps.py:speechkit_version", "--image", names[0])["saw"] == "1.0"
        listed = project.start("oddclip", "env", "list", "tests-other", "--json").communicate()[0]
        assert names[1] in [row["name"] for row in json.loads(listed)["environments"]]
    finally:
        torch = [each["RepoTags"][0] for each in engine.api.images(f"oddclip-torch:{version}-*")]
        project.start("oddclip", "env", "remove", *names, *torch, "--runtime", "docker").communicate()
    assert not engine.api.images("oddclip-tests-other")


def test_with_a_checkout_runs_the_working_tree(image, project, tmp_path):
    cache = {"ODDCLIP_CACHE": str(tmp_path / "the cache")}
    for word in ("before", "after"):
        checkout = write_checkout(tmp_path / "my checkout", f"__version__ = {word!r}")
        result = project.attempt("steps.py:speechkit_version", "--image", image, "--with", checkout, **cache)
        assert result["saw"] == word


def test_a_step_without_a_lock_gets_numpy_and_soundfile_on_the_barest_base(engine, project):
    (project.folder / "reads.py").write_text(
        "import soundfile\ndef step(batch):\n    return soundfile.read(batch.clips[0].path)[0].std()\n"
    )
    result = project.attempt("reads.py:step", "--runtime", "docker")
    assert (result["verdict"], result["runtime"]) == ("trained", "docker")


def test_an_image_with_only_python_2(engine, project, derive):
    old = build_image(engine, "tests", Release("1", Path(os.devnull), "2.7"), Lock())
    own = derive(old, f"RUN ln -s {PYTHON} /usr/bin/python2", SYSTEM_PATH, "USER nobody")
    result = project.attempt("steps.py:healthy", "--image", own)
    assert (result["verdict"], result["versions"]["python"][:3]) == ("trained", "2.7")


def test_an_entrypoint_that_sets_things_up_is_kept(image, project, derive):
    script = 'echo Welcome; cd /usr; export SET_UP=yes PATH=/oddclip/bin:$PATH; exec \\"$@\\"'
    own = derive(image, SYSTEM_PATH, f'ENTRYPOINT ["sh", "-c", "{script}", "sh"]')
    assert project.attempt("steps.py:introduce", "--image", own)["saw"]["SET_UP"] == "yes"


@pytest.mark.parametrize("entrypoint", ['["python", "train.py"]', "sleep 600"])
def test_an_entrypoint_that_does_something_else_is_passed_by(
    image, derive, tmp_path, monkeypatch, caplog, entrypoint
):
    monkeypatch.setattr(docker_runtime, "ENTRYPOINT_SECONDS", 2)
    caplog.set_level("INFO", "oddclip")
    target = Target(Toolkit("kit", tmp_path), None, image=derive(image, f"ENTRYPOINT {entrypoint}"))
    software = open_docker(target).software
    assert (software.python, software.through_entrypoint) == (f"{PYTHON}3", False)
    assert "passed by" in caplog.messages[0]


def test_a_python_off_the_path_is_asked_for(image, project, derive):
    own = derive(image, SYSTEM_PATH)
    lost = project.attempt("steps.py:healthy", "--image", own)
    assert lost["status"] == 2
    assert "has no Python" in lost["error"]
    assert (
        project.attempt("steps.py:introduce", "--image", own, "--python", PYTHON)["saw"]["python"] == PYTHON
    )


def test_a_toolkit_that_no_registry_has_is_found_through_the_images_variable(image, project, derive):
    (project.folder / "kit").mkdir()
    shutil.copy(project.folder / "steps.py", project.folder / "kit")
    (project.folder / "kit/toolkit.toml").write_text(
        'format = 1\n[install]\nvariable = "KIT_HOME"\nwhat = "its folder"\ninstructions = "its manual"\n'
        '[steps.train]\nrun = "steps.py:introduce"\n'
    )
    flags = ("kit/train", "--toolkits", "kit", "--image")
    found = project.attempt(*flags, derive(image, "ENV KIT_HOME=/opt/kit"), KIT_HOME="/on/the/host")
    assert found["saw"]["KIT_HOME"] == "/opt/kit"
    absent = project.attempt(*flags, image)
    assert absent["verdict"] == "skipped"
    assert "does not set KIT_HOME" in absent["reason"]


def test_an_image_that_cannot_be_had(engine, project, registry):
    name = registry.url.removeprefix("http://") + "/absent"
    result = project.attempt("steps.py:healthy", "--image", name)
    assert result["status"] == 2
    assert f"there is no image {name} here" in result["error"]


def test_a_gpu_that_the_engine_lacks(engine, image, project):
    if shutil.which("nvidia-container-cli"):
        pytest.skip("needs an engine without a GPU")
    runtime = open_docker(Target(Toolkit("kit", project.folder), None, image=image))
    with pytest.raises(HarnessError, match=r"cannot give the container a GPU.*Container Toolkit"):
        runtime.start(Launch(project.temporary, project.folder, (project.folder,), gpu="0"))
    assert project.containers(engine) == []


def test_ngcs_entrypoint_can_link_its_cuda_for_an_older_driver(engine, image, derive, project):
    """On a read-only root it cannot: https://github.com/sylabs/singularity/issues/1178"""
    own = derive(
        image,
        "RUN mkdir -p /opt/cuda-13/compat/lib.real && chmod 777 /opt/cuda-13/compat",
        "RUN ln -s cuda-13 /opt/cuda",
        "RUN echo for an older driver >/opt/cuda/compat/lib.real/libcuda",
        "ENV _CUDA_COMPAT_PATH=/opt/cuda/compat",
    )
    software = open_docker(Target(Toolkit("kit", project.folder), None, image=own)).software
    request = worker_request(engine, software, Launch(project.temporary, project.folder, (), gpu="GPU-0"))
    script = "cd $_CUDA_COMPAT_PATH && ln -s lib.real lib && cat lib/libcuda"
    volumes = engine.api.volumes()["Volumes"]
    container = Container(
        engine,
        Request(
            {**request.container, "entrypoint": ["sh"], "command": ["-c", script], "user": "1234"},
            {**request.host, "device_requests": None},
        ),
    )
    container.wait(60)
    assert container.stop().output == "for an older driver\n"
    assert engine.api.volumes()["Volumes"] == volumes


def test_an_image_with_conda_packages_loads_its_own_cxx_library(engine, project):
    release = Release("1", Path(os.devnull), registries.PYTHON, conda=("libstdcxx",))
    image = build_image(engine, "tests-conda", release, Lock())
    (project.folder / "maps.py").write_text(
        "def step(batch):\n"
        "    assert '/oddclip/lib/libstdc++' in open('/proc/self/maps').read()\n"
        "    assert '/oddclip/lib' not in batch.run(['/bin/cat', '/proc/self/maps']).stdout\n"
        "    return 1.0\n"
    )
    assert project.attempt("maps.py:step", "--image", image)["verdict"] == "trained"
