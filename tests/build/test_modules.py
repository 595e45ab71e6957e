"""A backend that is a module leaves the rest of the build as it is."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def alone(isobit, tmp_path):
    """Runs a copy of the program that has no module beside it."""
    (tmp_path / "bin").mkdir()
    program = shutil.copy(isobit.path, tmp_path / "bin")
    return lambda *args: subprocess.run([program, *args], capture_output=True, text=True)


def test_the_program_holds_and_needs_nothing_of_openvino(isobit, alone):
    # Its symbols and the libraries that it needs would be named in the file.
    assert not re.search(rb"(?i)openvino", isobit.path.read_bytes())
    assert "openvino" not in alone("devices").stdout


def test_the_module_is_found_where_it_is_installed(isobit, openvino, alone, tmp_path):
    command = ["cmake", "--install", isobit.path.parent, "--component", "openvino"]
    subprocess.run([*command, "--prefix", tmp_path], check=True, capture_output=True)
    assert "openvino" in alone("devices").stdout
    (tmp_path / "lib/isobit/isobit-openvino.so").write_bytes(b"")
    listed = alone("devices")
    assert "cpu" in listed.stdout and "the openvino backend cannot be used" in listed.stderr


def test_a_module_of_another_version_is_refused(isobit, compile_library, tmp_path):
    compile_library('const char* isobit_backend_module[3] = {"0.0.1"};', "isobit-old.so")
    listed = isobit("devices", env={"ISOBIT_MODULES": str(tmp_path)})
    assert re.search(r"the old backend .* is for isobit 0\.0\.1, and this is \d", listed.stderr)


def test_turning_it_on_changes_no_other_command(isobit, openvino, tmp_path):
    cache = (isobit.path.parent / "CMakeCache.txt").read_text()
    folder = re.search("^OpenVINO_DIR:.*=(.*)", cache, re.M)[1]

    def commands(*options):
        configure = ["cmake", "-GNinja", "-S", ROOT, "-B", tmp_path, "-DISOBIT_CUDA=OFF", *options]
        subprocess.run(configure, check=True, capture_output=True)
        entries = json.loads((tmp_path / "compile_commands.json").read_text())
        return {entry["command"] for entry in entries}

    without = commands("-DISOBIT_CORE_ONLY=ON", "-DISOBIT_TESTS=OFF")
    added = commands("-DISOBIT_OPENVINO=ON", f"-DOpenVINO_DIR={folder}") ^ without
    assert added and all("src/backends/openvino/" in command for command in added)
    assert not any("src/backends/openvino/" in command for command in without)
