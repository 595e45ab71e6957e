"""What the .deb holds beside the program."""

import re

import pexpect
import pytest


@pytest.fixture(scope="module")
def options(run, deb):
    """The long options of each command, as --help lists them."""
    program = deb / "usr/bin/isobit"
    commands = re.findall(r"^  ([a-z]+) {2,}[A-Z]", run(program, "--help"), re.M)
    assert {"run", "serve", "man"} <= set(commands)
    return {
        command: set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", run(program, command, "--help"), re.M))
        for command in commands
    }


def test_it_depends_on_no_dev_package(run, package):
    depends = run("dpkg-deb", "--field", package("*.deb"), "Depends")
    assert "libcurl4" in depends and "-dev" not in depends


def test_the_unit(run, deb, tmp_path):
    text = (deb / "lib/systemd/system/isobit.service").read_text()
    assert "\nUser=isobit\n" in text and "--host" not in text
    assert "\nISOBIT_ARGUMENTS=\n" in (deb / "etc/default/isobit").read_text()
    # With a plus, they escape NoNewPrivileges; with a minus, a machine may lack them.
    assert re.findall(r"^ExecStartPre=-\+(\S+)", text, re.M) == ["nvidia-smi", "nvidia-modprobe"]
    unit = tmp_path / "isobit.service"
    verify = ("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    unit.write_text(text.replace("/usr/bin", f"{deb}/usr/bin"))
    run(*verify)
    unit.write_text(unit.read_text().replace("ProtectHome", "ProtectHouse"))
    run(*verify, status=1)


def test_the_manual_has_every_option(run, deb, options):
    page = deb / "usr/share/man/man1/isobit.1.gz"
    assert run("mandoc", "-Tlint", "-Werror", page) == ""
    text = re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=300", page))
    sections = dict(re.findall(r"^isobit (\w+)\n((?:(?: .*)?\n)+)", text, re.M))
    found = {
        command: {"--help", *re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", section, re.M)}
        for command, section in sections.items()
    }
    assert found == options
    assert "isobit embed MODEL [TEXT...] [OPTION...]" in text
    assert "-n, --max-tokens N" in text


@pytest.fixture
def bash(run, deb):
    script = f"""source {deb}/usr/share/bash-completion/completions/isobit
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _isobit isobit "${{@: -1}}" "${{@: -2:1}}"
        echo "${{COMPREPLY[@]}}" """
    return lambda line: set(run("bash", "-c", script, "bash", *line.split(" ")).split())


@pytest.fixture
def fish(run, deb):
    def complete(line):
        script = f"source {deb}/usr/share/fish/vendor_completions.d/isobit.fish"
        found = run("fish", "--no-config", "-c", f"{script}; complete -C '{line}'")
        return {entry.split("\t")[0] for entry in found.splitlines()}

    return complete


@pytest.fixture
def zsh(deb, outside):
    """Types the line at a prompt, where Tab inserts every match and Enter prints them."""
    shell = pexpect.spawn("zsh", ["-f"], cwd=outside, encoding="utf-8", dimensions=(50, 2000))
    shell.delaybeforesend = None
    shell.sendline(
        f"fpath+=({deb}/usr/share/zsh/vendor-completions); autoload compinit; compinit -u -D;"
        " zstyle ':completion:*' completer _all_matches _complete;"
        " zstyle ':completion:*' insert true;"
        " isobit() { print -r -- BEGIN$? $* END$? }; echo READY$?"
    )
    shell.expect("READY0")

    def complete(line):
        shell.sendline(line + "\t")
        shell.expect(r"BEGIN\d (.*) END\d")
        return set(shell.match[1].split()[line.count(" ") - 1 :])

    yield complete
    shell.close()


@pytest.mark.parametrize("shell", ["bash", "fish", "zsh"])
def test_completions(request, shell, options, outside):
    complete = request.getfixturevalue(shell)
    (outside / "some.gguf").touch()
    assert complete("isobit ") >= options.keys()
    for command, names in options.items():
        assert complete(f"isobit {command} --") == names
    assert complete("isobit run m --act i") == {"int8", "int16"}
    assert complete("isobit run som") == complete("isobit run m --file som") == {"some.gguf"}
    assert "some.gguf" not in complete("isobit run m --seed som")
