"""Installs what scripts/package left in dist/, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

DIST = Path(__file__).resolve().parents[2] / "dist"


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    """A working folder, with a model store that is blind to the user's others."""
    folder = tmp_path_factory.mktemp("outside")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("ISOBIT_HOME", "HF_HUB_CACHE", "OLLAMA_MODELS"):
            patch.setenv(name, str(folder / name))
        yield folder


@pytest.fixture(scope="session")
def run(outside):
    def call(*words, status=0, **env):
        done = subprocess.run(
            list(map(str, words)),
            cwd=outside,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return call


@pytest.fixture(scope="session")
def package():
    def find(pattern):
        found = list(DIST.glob(pattern))
        assert len(found) == 1, "run scripts/package first"
        return found[0]

    return find


@pytest.fixture(scope="session")
def pip_install(run, tmp_path_factory):
    """Installs into a new virtual environment, and returns its folder."""

    def install(requirement, python=sys.executable, venv_options=()):
        folder = tmp_path_factory.mktemp("venv")
        run(python, "-m", "venv", "--without-pip", *venv_options, folder)
        pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
        run(*pip, "install", "--no-compile", requirement)
        return folder

    return install


@pytest.fixture(scope="session")
def wheel(pip_install, package):
    return pip_install(package("*.whl"))


@pytest.fixture(scope="session")
def deb(run, package, tmp_path_factory):
    """Unpacked, since installing it would add a user to this machine."""
    root = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", package("*.deb"), root)
    return root


@pytest.fixture(scope="session")
def real_model(run, wheel):
    """Fetched by the wheel's program, to try the TLS libraries that it carries."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    run(wheel / "bin/isobit", "pull", name)
    return name
