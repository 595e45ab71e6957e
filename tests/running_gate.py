"""Runs `isobit gate` with a lock and a report folder of a test's own."""

import json
import subprocess
from types import SimpleNamespace


class Gate:
    def __init__(self, isobit, folder, model, goldens):
        self.isobit, self.folder, self.model, self.goldens = isobit, folder, model, goldens
        self.started = []

    def command(self, args, out, fault=None, model=None, goldens=None, table=None):
        """With a fault, the program is the test build, on that backend."""
        program = self.isobit.path.parent / "tests/faulty_isobit" if fault else self.isobit.path
        words = [program, "gate", *(["--models", table] if table else [model or self.model])]
        words += ["--goldens", goldens or self.goldens, "--out", out, "--threads", 1]
        words += [
            "--lock",
            self.folder / "lock",
            "--backend",
            f"planted-{fault}" if fault else "cpu",
        ]
        # The machine's own state and speed must not decide a test.
        words += [
            "--start-memory",
            0,
            "--min-memory",
            0,
            "--min-prefill",
            0.01,
            "--min-decode",
            0.01,
        ]
        words += ["--start-temperature", 200, "--max-temperature", 200]
        return [str(word) for word in (*words, *args)]

    def start(self, *args, env=None, **options):
        out = self.folder / f"report-{len(self.started)}"
        process = subprocess.Popen(
            self.command(args, out, **options),
            env={**self.isobit.env, "no_proxy": "*", **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        process.out = out
        self.started.append(process)
        return process

    def finish(self, process, status=0):
        """The report on the first model, once the exit status is checked."""
        stdout, stderr = process.communicate(timeout=900)
        assert process.returncode == status, stderr
        path = process.out / "results.json"
        models = json.loads(path.read_text())["models"] if path.exists() else [{"phases": []}]
        phases = {phase["phase"]: phase for phase in models[0]["phases"]}
        failed = {
            name: [case["name"] for case in phase["cases"] if case["status"] == "failed"]
            for name, phase in phases.items()
            if phase["status"] == "failed"
        }
        return SimpleNamespace(
            stdout=stdout,
            stderr=stderr,
            out=process.out,
            models=models,
            phases=phases,
            failed=failed,
        )

    def __call__(self, *args, status=0, **options):
        return self.finish(self.start(*args, **options), status)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            if process.returncode is None:
                process.kill()
                process.communicate()
