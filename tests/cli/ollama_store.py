"""Writes a model into a store of Ollama's."""

import hashlib
import json


def add_to_ollama(folder, contents):
    """Adds the model `tiny`, whose layers are these bytes by kind, and returns its manifest."""
    layers = []
    (folder / "blobs").mkdir()
    for kind, content in contents.items():
        digest = hashlib.sha256(content).hexdigest()
        (folder / f"blobs/sha256-{digest}").write_bytes(content)
        layers.append({"mediaType": f"application/vnd.ollama.image.{kind}", "size": len(content)})
        layers[-1]["digest"] = f"sha256:{digest}"
    manifest = folder / "manifests/registry.ollama.ai/library/tiny/latest"
    manifest.parent.mkdir(parents=True)
    manifest.write_text(json.dumps({"layers": layers}))
    return manifest
