"""The gate on a shared machine: its lock, and its guards on memory, temperature and time."""

import fcntl
import os
import time

import pytest

BRIEF = ("--phases", "placement")


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def awaited(process):
    line = process.stderr.readline()
    assert "waiting for" in line
    return line


@pytest.fixture
def owner(tmp_path):
    return tmp_path / "owner"


@pytest.fixture
def hold(gate, owner):
    """Starts a gate whose phase never ends, and waits until that runs."""

    def start(*args):
        process = gate.start(
            "--short", "--phases", "kld", "--owner-file", owner, *args, fault="hang"
        )
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            wait_until(lambda: owner.exists() and os.pread(children.fileno(), 99, 0))
        return process

    return start


def test_five_contenders_get_the_lock_in_order_of_arrival(gate, hold, owner):
    holder = hold()
    contenders = []
    for _ in range(5):
        contenders.append(gate.start(*BRIEF, "--owner-file", owner))
        assert f"pid {holder.pid}," in awaited(contenders[-1])
    holder.kill()
    reports = [gate.finish(contender) for contender in contenders]
    steps = [report.phases["placement"] for report in reports]
    for earlier, later in zip(steps, steps[1:], strict=False):
        assert earlier["locked_at"] + earlier["held_s"] <= later["locked_at"]
    assert all(step["waited_s"] > 0.04 and step["held_s"] > 0 for step in steps)
    assert f"| {steps[0]['waited_s']:.1f} | {steps[0]['held_s']:.1f} |" in reports[0].stdout
    assert not owner.exists() and os.listdir(gate.folder / "lock") == []


def test_the_time_limit_names_the_holder(gate, hold):
    holder = hold()
    last_line = gate(*BRIEF, "--max-wait", 0, status=2).stderr.splitlines()[-1]
    assert f"held by 'pid {holder.pid}," in last_line and "kld of gated.gguf" in last_line


def test_a_sites_flock_file_is_honoured_and_held(gate, hold, tmp_path):
    with open(tmp_path / "site", "w") as site:
        fcntl.flock(site, fcntl.LOCK_EX)
        args = (*BRIEF, "--site-lock", site.name)
        assert f"locked by pid {os.getpid()} " in gate(*args, "--max-wait", 0, status=2).stderr
        waiter = gate.start(*args)
        awaited(waiter)
        fcntl.flock(site, fcntl.LOCK_UN)
        gate.finish(waiter)
        hold("--site-lock", site.name)
        with pytest.raises(BlockingIOError):
            fcntl.flock(site, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_only_a_token_of_ours_is_removed(gate, hold, owner):
    owner.write_text("nightly training\n")
    report = gate(*BRIEF, "--owner-file", owner, "--max-wait", 0, status=2)
    assert "owned by 'nightly training'" in report.stderr
    owner.unlink()

    for is_taken_over in (False, True):
        holder = hold()
        assert f"pid {holder.pid}," in owner.read_text()
        if is_taken_over:
            owner.write_text("urgent job\n")
        holder.terminate()
        assert "Terminated" in gate.finish(holder, status=2).stderr
        assert owner.exists() == is_taken_over


@pytest.mark.parametrize(
    ("name", "form", "limits", "good", "poor", "bad", "cause"),
    [
        ("memory", "MemAvailable: {} kB", (900, 100), 1 << 20, 1 << 19, 1 << 16, "fell to 64 MiB"),
        ("temperature", "{}\n", (60, 90), 50_000, 70_000, 91_500, "rose to 91.5 C"),
    ],
)
def test_a_step_waits_for_a_reading_and_is_stopped_by_one(
    gate, hold, owner, tmp_path, name, form, limits, good, poor, bad, cause
):
    sensor = tmp_path / "sensor"
    stop = "--min-memory" if name == "memory" else "--max-temperature"
    args = (f"--{name}-file", sensor, f"--start-{name}", limits[0], stop, limits[1])
    assert "cannot read" in gate(*BRIEF, *args, status=2).stderr

    sensor.write_text(form.format(poor))
    waiter = gate.start(*BRIEF, *args)
    assert name in awaited(waiter)
    sensor.write_text(form.format(good))
    gate.finish(waiter)

    holder = hold(*args, "--phases", "kld,speed")
    sensor.write_text(form.format(poor))
    time.sleep(0.3)
    assert holder.poll() is None
    sensor.write_text(form.format(bad))
    report = gate.finish(holder, status=2)
    assert cause in report.stderr.splitlines()[-1] and cause in report.stdout
    assert list(report.phases) == ["kld"] and not owner.exists()


def test_a_step_that_hangs_is_stopped(gate):
    report = gate("--short", "--phases", "kld", "--max-time", 1, fault="hang", status=2)
    assert "kld: stopped: it ran for more than 1 s" in report.stderr
