"""Which folder of src/ may include which."""

import re
import shutil
import subprocess
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = (".h", ".cpp", ".cu", ".cuh", ".hip")


class Layers:
    """As src/CMakeLists.txt declares them."""

    def __init__(self):
        self.allowed, self.patterns = {}, {}
        cmake = (ROOT / "src/CMakeLists.txt").read_text()
        for folder, rest in re.findall(r"isobit_layer\((\S+?)(\s[^)]*)?\)", cmake):
            parts = re.split(r"\b(USES|SOURCES|LINKS)\b", rest)
            lists = {key: text.split() for key, text in zip(parts[1::2], parts[2::2], strict=True)}
            self.allowed[folder] = {folder}.union(*map(self.allowed.get, lists.get("USES", [])))
            self.patterns |= dict.fromkeys(lists.get("SOURCES", []), folder)

    def of(self, path):
        claimed = [layer for pattern, layer in self.patterns.items() if fnmatch(path, pattern)]
        holding = [folder for folder in self.allowed if path.startswith(folder + "/")]
        return claimed[0] if claimed else max(holding, key=len, default=None)

    def wrong_includes(self, path, text):
        included = re.findall(r'#include "(?!isobit/)([^"]+)"', text)
        return [name for name in included if self.of(name) not in self.allowed[self.of(path)]]


def sources():
    """Each source file's text, by its path under src/."""
    found = [path for path in (ROOT / "src").rglob("*") if path.suffix in SUFFIXES]
    assert found
    return {str(path.relative_to(ROOT / "src")): path.read_text() for path in found}


def test_includes_point_one_way():
    layers = Layers()
    wrong = {path: layers.wrong_includes(path, text) for path, text in sources().items()}
    assert {path: names for path, names in wrong.items() if names} == {}
    assert layers.wrong_includes("backends/cpu/x.h", '#include "runtime/scheduler.h"')


def test_no_front_end_stands_on_another():
    allowed = Layers().allowed
    assert [layer for layer in allowed if "cli" in allowed[layer]] == ["cli"]
    assert [layer for layer in allowed if "http" in allowed[layer]] == ["http", "cli"]
    python = [ROOT / "python/CMakeLists.txt", *(ROOT / "python/native").iterdir()]
    front_end = re.compile(r'#include "(cli|http)/|isobit_(cli|http)\b')
    assert [path for path in python if front_end.search(path.read_text())] == []
    assert front_end.search(sources()["cli/main.cpp"])


def test_the_gpu_plan_needs_no_device():
    device = re.compile(r"#include <(cuda|hip|vulkan)")
    naming = {str(Path(path).parent) for path, text in sources().items() if device.search(text)}
    assert naming == {"backends/gpu/cuda", "backends/gpu/cuda/kernels", "backends/gpu/vulkan/host"}


def test_tests_of_a_missing_layer_stop_the_build(tmp_path):
    for name in ("bench", "cmake", "src", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)

    def configure():
        command = ["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build"]
        options = ["-DISOBIT_CORE_ONLY=ON", "-DISOBIT_CUDA=OFF"]
        return subprocess.run([*command, *options], capture_output=True, text=True)

    assert configure().returncode == 0
    (tmp_path / "tests/gguf").rename(tmp_path / "tests/renamed")
    assert "tests/renamed would not run" in configure().stderr
