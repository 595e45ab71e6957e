"""Runs llama.cpp's converter on each of some folders, which saves importing it for each.

llama_cpp_convert.py CONVERTER FOLDER...
"""

import runpy
import sys
from pathlib import Path

converter, *folders = sys.argv[1:]
sys.path.insert(0, str(Path(converter).parent))
main = runpy.run_path(converter)["main"]

from conversion import base, gemma, gpt_oss, mistral3  # noqa: E402

# It knows only the real models' vocabularies in their own kinds, and SentencePiece suits them all.
for family in base.TextModel, gemma.Gemma4Model, gpt_oss.GptOssModel:
    family.set_vocab = base.TextModel._set_vocab_sentencepiece
mistral3.LlamaModel.set_vocab = base.TextModel._set_vocab_sentencepiece

for folder in folders:
    for kind in "bf16", "q8_0":
        sys.argv = [converter, folder, "--outtype", kind, "--outfile", f"{folder}/{kind}.theirs"]
        if "qwen35" in Path(folder).name:
            sys.argv.append("--no-mtp")
        main()
