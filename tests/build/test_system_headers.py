"""Only src/os/ knows the operating system, so that a port writes nothing else again."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = (".h", ".cpp", ".cu", ".cuh", ".hip")
IMPLEMENTATION = "src/os/posix/"

# Standard C++ headers have no extension and no folder. This one is about the system all the same.
STANDARD = re.compile(r"(?!csignal$)[a-z_]+")
LIBRARIES = re.compile(
    r"(CLI|boost|curl|fmt|hip|nanobind|nlohmann|openssl|openvino|vulkan)/.*|chat_page\.inc"
    r"|(arm_neon|cuda\w*|histedit|immintrin|pcre2|utf8proc|zip)\.h"
)

# glibc's standard headers declare these too, so no #include gives them away.
LEAKED = re.compile(
    r"(?<![\w.>])(?<!\w::)(gmtime_r|localtime_r|timegm|strptime|memmem|strn?casecmp|strdup"
    r"|strsignal|setenv|unsetenv|mkdtemp|realpath|popen|fileno|isatty|getpid|unlink|usleep"
    r"|sysconf|flock|fsync)\(|\b(ssize_t|off_t|pid_t|mode_t|STD\w+_FILENO)\b"
)


def system_uses(text):
    angled = re.findall(r"^\s*#\s*include\s*<([^>]+)>", text, re.M)
    quoted = re.findall(r'^\s*#\s*include\s*"([^"]+)"', text, re.M)
    code = re.sub(r"//.*", "", text)
    return (
        [name for name in angled if not (STANDARD.fullmatch(name) or LIBRARIES.fullmatch(name))]
        + [name for name in quoted if f"src/{name}".startswith(IMPLEMENTATION)]
        + [call or kind for call, kind in LEAKED.findall(code)]
    )


def test_only_the_implementation_of_os_uses_the_system():
    folders = ("src", "include", "python/native")
    files = [f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in SUFFIXES]
    uses = {str(f.relative_to(ROOT)): system_uses(f.read_text()) for f in files}
    users = {name: found for name, found in uses.items() if found}
    assert {name: found for name, found in users.items() if IMPLEMENTATION not in name} == {}
    assert IMPLEMENTATION + "open_file.cpp" in users


def test_each_way_to_reach_the_system_is_seen():
    for name in "unistd.h", "sys/stat.h", "csignal", "windows.h":
        assert system_uses(f"#include <vector>\n# include <{name}>\n") == [name]
    assert system_uses('#include "os/posix/status.h"') == ["os/posix/status.h"]
    assert system_uses("ssize_t n = ::fileno(f); x.unlink();  // popen(") == ["ssize_t", "fileno"]
    assert system_uses('#include <boost/asio.hpp>\n#include "os/open_file.h"') == []
