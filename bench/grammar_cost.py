#!/usr/bin/env python3
"""Times decoding with and without a JSON Schema, in turns, each run in a fresh process."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from peers import decode_rate, output_of

PERSON = {
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "hobbies": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
    },
    "required": ["name", "age", "hobbies"],
}
PROMPT = "List fifty people as JSON, each with a name, an age and hobbies."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    command = [args.isobit, "run", args.model, PROMPT, "--json", "--seed", 1, "-n", 256]
    command += ["--ignore-eos", "--draft", "none", "--backend", "cpu"]
    with tempfile.NamedTemporaryFile("w") as schema:
        json.dump({"type": "array", "items": PERSON, "minItems": 50}, schema)
        schema.flush()
        rounds = [
            [
                decode_rate(json.loads(output_of([*command, *more])))
                for more in ([], ["--json-schema", schema.name])
            ]
            for _ in range(args.rounds)
        ]
    free, held = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(pair[1] / pair[0] for pair in rounds)
    print(f"{free:.1f} tokens/s free, {held:.1f} with the schema; median ratio {ratio:.3f}")


if __name__ == "__main__":
    main()
