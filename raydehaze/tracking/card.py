"""A registered model's card: its data, its scores and how to call it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from raydehaze.evaluation.catalogue import NAMED
from raydehaze.evaluation.harm import why_useless

_TEST_SCORES = "\n## Test scores\n"
_HARMS = {"input_psnr": "the input {:.4g} dB", "unchanged": "clear images kept to {:.3g} dB"}
_USAGE = """
## Use

```python
import mlflow

model = mlflow.pyfunc.load_model("{uri}")
clear = model.predict(open("hazy.jpg", "rb").read())  # A PNG file's bytes.
```

It also takes a uint8 HxWx3 array, a PIL image, base64, or a list of those, and answers in kind.
`params` are `strength`, `realtime`, `format` (such as `jpeg`) and, for a diffusion model, `steps`
and `seed`. To serve it:

```
mlflow models serve --model-uri {uri}
echo "{{\\"inputs\\": [\\"$(base64 -w0 hazy.jpg)\\"]}}" | curl --json @- http://127.0.0.1:5000/invocations
```
"""


def model_card(uri: str, manifest: Mapping[str, Any]) -> str:
    """Markdown, from a bundle's manifest."""
    origin, size = manifest["provenance"], manifest["working_size"]
    scale = f"a short side of {size} pixels" if size else "full size"
    data, fingerprint = (_code(origin.get(key)) for key in ("dataset", "fingerprint"))
    lines = [
        f"A dehazing model of the network {_code(manifest['network'])}, from raydehaze "
        f"{origin.get('version')}. It works at {scale}.",
        "",
        f"- Trained on {data}, fingerprint {fingerprint}",
        f"- The weights of step {origin.get('step')}",
        f"- On that data's validation split: {_scores(origin.get('validation', {}))}",
    ]
    if target := manifest["architecture"].get("target"):
        lines.append(f"- It runs its own Python code, {_code(target)}")
    if reason := why_useless(origin.get("validation", {})):
        lines.append(f"- **It is {reason}**")
    return "\n".join(lines) + "\n" + _USAGE.format(uri=uri)


def with_test_scores(card: str, records: Iterable[Mapping[str, Any]]) -> str:
    lines = [
        f"- {_code(each['data'])} ({each['split']}, {each['images']} images, protocol "
        f"{each['protocol']}): {_scores(each)}"
        + (f". {each['seen']} show scenes that it was trained on" if each["seen"] else "")
        for each in records
    ]
    before, _, rest = card.partition(_TEST_SCORES)
    after = re.sub(r"\A(\n|- `.*)*", "", rest)  # What someone has added below the list stays.
    return before + _TEST_SCORES + "\n" + "\n".join(lines) + "\n\n" + after


def _scores(values: Mapping[str, Any]) -> str:
    known = [f"{name.upper()} {values[name]:.4g}" for name in NAMED if name in values]
    known += [form.format(values[name]) for name, form in _HARMS.items() if name in values]
    return ", ".join(known) or "not scored"


def _code(text: object) -> str:
    """Users' text, as text."""
    return "`" + " ".join(str(text).replace("`", "'").split()) + "`"
