"""Each workflow's result as plain text."""

import itertools
import json
import time
from collections.abc import Callable, Sequence
from typing import Any, cast

import yaml

from raydehaze import results
from raydehaze.errors import abridge

_FURTHER_COLUMNS = {  # Title, unit and decimals.
    "unchanged": ("Unchanged", 1, 1),
    "darkening": ("Darker (%)", 0.01, 0),
    "clipping": ("Clipped (%)", 0.01, 1),
    "parameters": ("Params (M)", 1e6, 2),
    "macs": ("GMAC", 1e9, 1),
    "latency": ("ms", 1e-3, 0),
}
_VALIDATION = {
    "psnr": "PSNR {:.2f}",
    "input_psnr": "the input's {:.2f}",
    "ssim": "SSIM {:.3f}",
    "unchanged": "clear images kept to {:.1f} dB",
    "darkening": "{:.0%} darker",
    "clipping": "{:.1%} clipped",
}


def prepare(result: results.Prepared) -> str:
    splits = ", ".join(f"{count} {name}" for name, count in result["splits"].items() if count)
    summary = (
        f"{result['pairs']} pairs ({splits}) of {result['scenes']} scenes, "
        f"{result['bytes'] / 1e6:.1f} MB, in {result['dataset']}"
    )
    counts = {
        "no clear image": result["hazy_only"],
        "depth": result["depth_maps"],
        "masks": result["masks"],
    }
    extras = [f"{count} with {words}" for words, count in counts.items() if count]
    sizes = (f"{size} ({count})" for size, count in result["sizes"].items())
    density = result["density"]
    return "\n".join(
        [
            "; ".join([summary, *extras]),
            f"Sizes: {abridge(sizes, 4)}",
            f"Haze: {_grades(density)}; median density {density['median']:.2f}",
            *result["warnings"],
            *(f"Skipped: {problem}" for problem in result["skipped"]),
            f"Report: {result['report']}",
        ]
    )


def _grades(counts: results.Record) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in ("light", "moderate", "heavy"))


def curate(result: results.Curated) -> str:
    return "\n".join(
        [
            f"{result['pairs']} pairs ({_grades(result['grades'])}) on {result['references']} "
            f"reference(s), in {result['out']}",
            *(f"Dropped {count}: {reason}" for reason, count in result["dropped"].items()),
            f"Each frame's outcome: {result['table']}",
        ]
    )


def _trained(result: results.Trained) -> str:
    seeds = [f"Seed {each['seed']}: {_one_model(each)}" for each in result["seeds"]]
    return "\n".join(seeds) or _one_model(result)


def _one_model(result: Any) -> str:
    metrics = result["metrics"]
    scores = ", ".join(
        form.format(metrics[key]) for key, form in _VALIDATION.items() if key in metrics
    )
    return (
        f"Trained {result['steps']} steps. Best validation, at step {result['best_step']}: "
        f"{scores}\n{_model(result)}"
    )


def _model(result: results.Published | results.Registered) -> str:
    remark = " (no better than its input)" if result.get("worse_than_input") else ""
    return f"Model: {result['model']}{remark}"


def _searched(result: results.Tuned) -> str:
    lines, digits = (
        ["Trial  Status     Score  Settings"],
        2 if result["metric"] in ("score", "psnr") else 3,
    )
    for trial in result["trials"]:
        score = "-" if trial["score"] is None else f"{trial['score']:.{digits}f}"
        notes = [
            f"{key}={json.dumps(value)}".replace('"', "") for key, value in trial["params"].items()
        ]
        notes += [f"({1000 * trial['latency']:.0f} ms)"] if trial["latency"] else []
        notes += [f"({trial['error'].splitlines()[0]})"] if trial["error"] else []
        lines.append(f"{trial['number']:5}  {trial['status']:8}  {score:>6}  {' '.join(notes)}")
    lines += [_gain(gain, digits) for gain in result["gains"]]
    best, base = result["best"], result["base"]
    if best["number"] == 0:
        lines.append("Best: the base config (trial 0). No trial was shown to beat it.")
    elif result["gains"]:
        lines.append(f"Best: trial {best['number']}.")
    else:
        reason = "search.reruns is 0" if base["status"] == "complete" else "the base config failed"
        lines.append(f"Best: trial {best['number']}, unconfirmed because {reason}. It may be luck.")
    if front := result["pareto"]:
        lines.append(f"Pareto front, quickest first: {', '.join(str(t['number']) for t in front)}")
    return "\n".join([*lines, f"Config: {result['config']}", _model(result)])


def _gain(gain: results.Record, digits: int) -> str:
    start = f"With fresh seeds, trial {gain['trial']}"
    if gain["difference"] is None:
        return f"{start} cannot be compared with the base: a rerun failed."
    low, high = (_cell(gain[key], 1, digits, "+") for key in ("low", "high"))
    sureness = "one scene gives no interval" if low == "-" else f"95% interval {low} to {high}"
    return f"{start} gains {gain['difference']:+.{digits}f} over the base ({sureness})."


def train(result: results.Trained) -> str:
    return f"{_trained(result)}\n{_mlflow(result)}"


def tune(result: results.Tuned) -> str:
    return f"{_searched(result)}\n{_mlflow(result)}"


def synthesize(result: results.Synthesized) -> str:
    return f"{result['pairs']} pairs in {result['out']}"


def _photos(result: results.Photos) -> str:
    return f"{result['images']} photos in {result['out']}"


def _mlflow(result: Any) -> str:
    server = result["mlflow"]
    return f"Open MLflow: {result['link'] if server.startswith('http') else server}"


def evaluate(result: results.Evaluated) -> str:
    forms = {"images": ("Images", 1, 0)}
    forms |= {each["name"]: (each["title"], 1, each["decimals"]) for each in result["metrics"]}
    lines = []
    for each in result["sets"]:
        rows = [row for row in result["summary"] if row["data"] == each["data"]]
        columns = [
            [title, *(_with_sd(row, key, *form) for row in rows)]
            for key, (title, *form) in (forms | _FURTHER_COLUMNS).items()
            if any(row[key] is not None for row in rows)
        ]
        lines += [each["name"]] * (len(result["sets"]) > 1)
        lines += _aligned([["Model", *(row["name"] for row in rows)], *columns])
        lines.append(f"Split: {each['split']}. Protocol: {result['protocol']}.")
        if (untouched := rows[0]["input_psnr"]) is not None:
            lines[-1] += f" The untouched input scores {untouched:.2f} dB."
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    if result["report"]:
        others = "table.md, table.tex" + ", figure.pdf" * bool(result["figure"])
        lines.append(f"Report: {result['report']} (beside it: {others})")
    return "\n".join(lines)


def _with_sd(row: results.Record, key: str, unit: Any, digits: Any) -> str:
    spread = f" ± {row['sd'][key]:.{digits}f}" if key in row["sd"] else ""
    return _cell(row[key], unit, digits) + spread


def _cell(value: float | None, unit: Any, digits: Any, sign: str = "") -> str:
    return "-" if value is None else f"{value / unit:{sign}.{digits}f}"


def _aligned(columns: Sequence[Sequence[str]], texts: Sequence[int] = (0,)) -> list[str]:
    """The columns numbered in `texts` are aligned left."""
    padded = [
        [(cell.ljust if number in texts else cell.rjust)(max(map(len, column))) for cell in column]
        for number, column in enumerate(columns)
    ]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def listed(result: results.Listed) -> str:
    forms: dict[str, Callable[[Any], str]] = {
        "score": "{:.4g}".format,
        "bytes": _size,
        "aliases": ", ".join,
        "changed": lambda seconds: time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)),
    }
    parts, found = [], cast(dict[str, list[results.Record]], result)
    for kind, rows in found.items():
        keys = list(dict.fromkeys(key for row in rows for key in row))
        renamed = {"bytes": "Size", "score": "PSNR" if kind == "models" else "Score"}
        titles = [kind.capitalize(), *(renamed.get(key, key.capitalize()) for key in keys[1:])]
        columns = [
            [title]
            + ["-" if row.get(key) is None else forms.get(key, str)(row[key]) for row in rows]
            for key, title in zip(keys, titles, strict=False)
        ]
        texts = [
            n for n, key in enumerate(keys) if key not in ("score", "bytes", "steps", "trials")
        ]
        parts.append("\n".join(_aligned(columns, texts)) or f"No {kind}.")
    return "\n\n".join(parts)


def register(result: results.Registered) -> str:
    return _model(result)


def prune(result: results.Pruned) -> str:
    lines = [f"{_size(e['bytes']):>10}  {e['kind']:11}  {e['path']}" for e in result["items"]]
    lines += [f"Kept: {reason}" for reason in result["kept"]]
    size = _size(result["bytes"])
    ending = f"Deleted {size}." if result["deleted"] else f"Give --yes to delete these {size}."
    return "\n".join([*lines, ending if result["items"] else "There is nothing to delete."])


def dehaze(result: results.Dehazed) -> str:
    counts = [f"{result['images']} {'frame(s)' if 'cuts' in result else 'image(s)'}"]
    counts += [f"{result['videos']} video(s)"] * bool(result["videos"] and "cuts" not in result)
    earlier = f", {result['skipped']} of them earlier" if result["skipped"] else ""
    lines = [f"Dehazed {' and '.join(counts)}{earlier}: {result['out']}", *result["notes"]]
    if others := result["left_out"]:
        lines.append(
            f"Left out {len(others)} file(s) that are not hazy pictures: {abridge(others)}"
        )
    return "\n".join(lines)


def promote(result: results.Promoted) -> str:
    if result["promoted"]:
        return f"{result['alias']} is {result['model']}. {result['reason']}"
    holder = result["previous"] or "unset"
    return f"Not promoted: {result['alias']} stays {holder}. {result['reason']}"


def export(result: results.Exported) -> str:
    checks = ", ".join(f"{value:.0f} dB at {size}" for size, value in result["agreement"].items())
    return f"Wrote {result['out']} ({result['bytes'] / 1e6:.1f} MB). Against torch: {checks}"


def inspect(result: results.Record) -> str:
    readable = dict(result)
    if "macs" in result:
        readable["parameters"] = f"{result['parameters'] / 1e6:.2f} M"
    for key in result.keys() & {"macs", "macs_per_step"}:
        readable[key] = f"{result[key] / 1e9:.2f} G at 256x256"
    return str(yaml.safe_dump(readable, sort_keys=False, allow_unicode=True)).rstrip()


def run(result: results.Ran) -> str:
    stages = result["stages"]
    writers: dict[str, Callable[[Any], str]] = {
        "train": _trained,
        "tune": _searched,
        "photos": _photos,
    }
    writers |= {
        each.__name__: each
        for each in (synthesize, curate, prepare, evaluate, dehaze, promote, export, register)
    }
    parts = [writers[stage["verb"]](stage["result"]) for stage in stages]
    trainings = [stage["result"] for stage in stages if "mlflow" in stage["result"]]
    return "\n\n".join([*parts, *map(_mlflow, trainings[-1:])])


def submit(result: results.JobState) -> str:
    lines = [f"Job {result['job']}: {result['status']}"]
    if result["exit_code"] is None:
        lines += [result["progress"]] * bool(result["progress"])
        lines.append(f"Follow it: raydehaze submit --follow {result['job']}")
    return "\n".join(lines + [result["message"]] * (result["status"] == "FAILED"))


def init(result: results.Initialised) -> str:
    kept = [f"Left as it was: {name}" for name in result["kept"]]
    return "\n".join([f"{len(result['written'])} file(s) written to {result['out']}", *kept])


def check(result: results.Checked) -> str:
    lines = []
    for place, findings in itertools.groupby(result["findings"], lambda each: each["place"]):
        lines.append(place)
        for each in findings:
            verdict = "ok" if each["passed"] else "FAILED"
            lines.append(f"  {verdict:8}{each['check']:12}{each['detail']}")
    failures = sum(not each["passed"] for each in result["findings"])
    return "\n".join([*lines, f"{failures} check(s) failed." if failures else "All checks passed."])
