"""Each workflow's result as plain text."""

import itertools
import json
from collections.abc import Callable
from typing import Any

import yaml

from raydehaze import results
from raydehaze.errors import abridge

_SCORE_COLUMNS = {  # Title, unit and decimals.
    "images": ("Images", 1, 0),
    "psnr": ("PSNR", 1, 2),
    "ssim": ("SSIM", 1, 3),
    "fade": ("FADE", 1, 3),
    "niqe": ("NIQE", 1, 3),
    "unchanged": ("Unchanged", 1, 1),
    "darkening": ("Darker (%)", 0.01, 0),
    "clipping": ("Clipped (%)", 0.01, 1),
    "map": ("mAP", 1, 3),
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
    metrics = result["metrics"]
    scores = ", ".join(
        form.format(metrics[key]) for key, form in _VALIDATION.items() if key in metrics
    )
    return (
        f"Trained {result['steps']} steps. Best validation, at step {result['best_step']}: "
        f"{scores}\n{_model(result)}"
    )


def _model(result: results.Published) -> str:
    remark = " (no better than its input)" if result.get("worse_than_input") else ""
    return f"Model: {result['model']}{remark}"


def _searched(result: results.Tuned) -> str:
    lines = ["Trial  Status    Score  Settings"]
    for trial in result["trials"]:
        score = "-" if trial["score"] is None else f"{trial['score']:.2f}"
        notes = [
            f"{key}={json.dumps(value)}".replace('"', "") for key, value in trial["params"].items()
        ]
        notes += [f"({1000 * trial['latency']:.0f} ms)"] if trial["latency"] else []
        notes += [f"({trial['error'].splitlines()[0]})"] if trial["error"] else []
        lines.append(f"{trial['number']:5}  {trial['status']:8}  {score:>5}  {' '.join(notes)}")
    best, base = result["best"], result["base"]
    lines.append(f"Best: trial {best['number']}, {best['score']:.2f} dB on validation")
    if base["status"] == "complete":
        lines[-1] += f", {best['score'] - base['score']:+.2f} over the base config (trial 0)"
    if front := result["pareto"]:
        lines.append(f"Pareto front, quickest first: {', '.join(str(t['number']) for t in front)}")
    return "\n".join([*lines, f"Config: {result['config']}", _model(result)])


def train(result: results.Trained) -> str:
    return f"{_trained(result)}\n{_mlflow(result['mlflow'])}"


def tune(result: results.Tuned) -> str:
    return f"{_searched(result)}\n{_mlflow(result['mlflow'])}"


def synthesize(result: results.Synthesized) -> str:
    return f"{result['pairs']} pairs in {result['out']}"


def _photos(result: results.Photos) -> str:
    return f"{result['images']} photos in {result['out']}"


def _mlflow(command: str) -> str:
    return f"Open MLflow: {command}"


def evaluate(result: results.Evaluated) -> str:
    rows = result["results"]
    columns = [
        [title, *(_cell(row.get(key), *form) for row in rows)]
        for key, (title, *form) in _SCORE_COLUMNS.items()
        if any(row.get(key) is not None for row in rows)
    ]
    names = ["Model", *(row["name"] for row in rows)]
    lines = [
        "  ".join(
            [name.ljust(max(map(len, names))), *(c[n].rjust(max(map(len, c))) for c in columns)]
        )
        for n, name in enumerate(names)
    ]
    lines.append(f"Split: {result['split']}. Protocol: {result['protocol']}.")
    if (untouched := rows[0].get("input_psnr")) is not None:
        lines[-1] += f" The untouched input scores {untouched:.2f} dB."
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    return "\n".join(lines + [f"Report: {result['report']}"] * bool(result["report"]))


def _cell(value: float | None, unit: Any, digits: Any) -> str:
    return "-" if value is None else f"{value / unit:.{digits}f}"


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
        for each in (synthesize, curate, prepare, evaluate, dehaze, promote, export)
    }
    parts = [writers[stage["verb"]](stage["result"]) for stage in stages]
    trainings = [stage["result"]["mlflow"] for stage in stages if "mlflow" in stage["result"]]
    return "\n\n".join([*parts, *map(_mlflow, trainings[-1:])])


def submit(result: results.JobState) -> str:
    lines = [f"Job {result['job']}: {result['status']}"]
    if result["exit_code"] is None:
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
