import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download


@pytest.fixture(scope="session")
def real_folder():
    patterns = ["*.json", "*.txt", "model.*"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))


@pytest.fixture(scope="session")
def real_gguf(isobit, real_folder, llama_cpp, tmp_path_factory):
    """Makes the real model in a format, once. All but BF16 and Q8_0 come from llama.cpp."""
    folder = tmp_path_factory.mktemp("real")

    def make(kind):
        path = folder / f"{kind}.gguf"
        if not path.exists() and kind in ("BF16", "Q8_0"):
            isobit("convert", real_folder, path, "--type", kind)
        elif not path.exists():
            command = [llama_cpp("build/bin/llama-quantize"), make("BF16"), path, kind]
            subprocess.run(command, check=True, capture_output=True)
        return path

    return make
