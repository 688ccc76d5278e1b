"""A search's pictures."""

import itertools
from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raydehaze.evaluation.catalogue import Metric
from raydehaze.search.trial import Trial, pareto_front


def search_plots(
    trials: list[Trial], importances: Mapping[str, float], metric: Metric | None
) -> dict[str, Figure]:
    plots = {"progress": _progress(trials)}
    if importances:
        plots["importance"] = _importance(importances)
    if front := pareto_front(trials):
        plots["pareto"] = _pareto(trials, front)
    title = metric.column["title"] if metric else "score (dB)"
    for name in plots.keys() - {"importance"}:
        plots[name].axes[0].set_ylabel(f"Validation {title}")
        if metric and metric.sign < 0:  # Better stays upward.
            plots[name].axes[0].yaxis.set_major_formatter(lambda score, _: f"{-score:g}")
    return plots


def _figure() -> Figure:
    return Figure(figsize=(7, 4), layout="constrained")


def _progress(trials: list[Trial]) -> Figure:
    axes = (figure := _figure()).subplots()
    for status, style in [("complete", "oC0"), ("stopped", "xC7")]:
        if points := [(t.number, t.score) for t in trials if t.status == status]:
            axes.plot(*zip(*points, strict=True), style, label=status.capitalize())
    complete = [(t.number, t.score or 0) for t in trials if t.status == "complete"]
    numbers, scores = zip(*complete, strict=True)
    axes.step(numbers, list(itertools.accumulate(scores, max)), where="post", label="Best so far")
    if numbers[0] == 0:
        axes.axhline(scores[0], color="C1", linestyle="--", label="Base config")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Trial")
    axes.legend()
    return figure


def _importance(importances: Mapping[str, float]) -> Figure:
    axes = (figure := _figure()).subplots()
    keys = sorted(importances, key=importances.__getitem__)
    axes.barh(keys, [importances[key] for key in keys])
    axes.set(xlabel="Share of the effect on the score at the first check")
    return figure


def _pareto(trials: list[Trial], front: list[Trial]) -> Figure:
    axes = (figure := _figure()).subplots()
    for group, style, label in [(trials, "xC7", "All trials"), (front, "o-C0", "Pareto front")]:
        points = [(1000 * t.latency, t.score) for t in group if t.latency]
        axes.plot(*zip(*points, strict=True), style, label=label)
    for trial in front:
        place = (1000 * (trial.latency or 0), trial.score or 0)
        axes.annotate(str(trial.number), place, (5, 5), textcoords="offset points")
    axes.set(xlabel="Milliseconds an image")
    axes.legend()
    return figure
