"""Each figure is printed as a row of one Markdown table."""

HEADER = "| Work | Measured | Target |\n|---|---|---|"


def figure(label: str, value: float, unit: str, target: str = "") -> None:
    form = ".2f" if unit == " dB" else ".3g"
    print(f"| {label} | {value:{form if value < 999 else ',.0f'}}{unit} | {target} |", flush=True)


def at_least(label: str, value: float, target: float, unit: str) -> bool:
    return _judged(label, value, unit, f"{target:g}{unit}", value >= target)


def at_most(label: str, value: float, limit: float, unit: str) -> bool:
    return _judged(label, value, unit, f"at most {limit:g}{unit}", value <= limit)


def _judged(label: str, value: float, unit: str, target: str, met: bool) -> bool:
    figure(label, value, unit, f"{target}: {'met' if met else 'MISSED'}")
    return met
