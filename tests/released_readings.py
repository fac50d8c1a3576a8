"""Make tests/stored/format-1-readings.zip: runs that read text in other ways than the default, in format 1.

It was run with version 0.1.0 first on the path, in an empty folder. Never make the archive again: add another.
"""

import json
import shutil
from pathlib import Path

import tiny

import lc_ray

TEXT = "The old town's bank opens on Monday."
TEMPLATE = "{% for message in messages %}<s>{{ message.role }}: {{ message.content }}</s>{% endfor %}"
RUNS = {
    "site": ("de.txt", {"site": "mlp.c_fc", "preset": "decoder", "pooling": "last", "language": "de"}),
    "chat": ("chat.jsonl", {"unit": "sentence"}),
    "languages": (["de.txt", "en.txt"], {}),
}

if __name__ == "__main__":
    model, tokenizer = tiny.build("gpt2")
    tokenizer.chat_template = TEMPLATE
    model.save_pretrained("model")
    tokenizer.save_pretrained("model")
    Path("de.txt").write_text("\n".join(tiny.SAMPLE[:40]))
    Path("en.txt").write_text("\n".join(tiny.SAMPLE[40:60]))
    rows = ({"messages": [{"role": "user", "content": text}]} for text in tiny.SAMPLE[:60])
    Path("chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    expected = {}
    for name, (corpus, settings) in RUNS.items():
        tagset = "source" if name == "chat" else "casing"
        run = lc_ray.discover(corpus, name, model="model", layers=[2], k=4, tagset=tagset, **settings)
        lc_ray.train_classifier(run, threshold=0.3)
        expected[name] = run.assign(TEXT)["concept"].to_pylist()
    lc_ray.build_bcn("site", "en.txt", "bcn")
    lc_ray.pack_concepts("site", "site.lcpack")
    Path("expected.json").write_text(json.dumps(expected))
    for figure in Path().glob("*/classifier/*/curve.*"):
        figure.unlink()
    for report in Path().glob("*/report.html"):
        report.unlink()
    shutil.make_archive("../format-1-readings", "zip", ".")
