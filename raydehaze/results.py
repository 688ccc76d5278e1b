"""What each verb returns: a plain dict, which is also what `--json` prints."""

from typing import Any, NotRequired, TypedDict

type Record = dict[str, Any]  # Its fields depend on the options. The verb's page lists them.


class Prepared(TypedDict):
    """With the other fields of the dataset's manifest and report."""

    dataset: str
    report: str
    pairs: int
    scenes: int
    splits: dict[str, int]
    bytes: int
    hazy_only: int
    depth_maps: int
    masks: int
    sizes: dict[str, int]
    density: Record
    skipped: list[str]
    warnings: list[str]


class Photos(TypedDict):
    out: str
    images: int


class Synthesized(TypedDict):
    out: str
    pairs: int
    failed: list[str]


class Curated(TypedDict):
    out: str
    pairs: int
    references: int
    grades: dict[str, int]
    dropped: dict[str, int]
    table: str
    frames: list[Record]


class Published(TypedDict):
    model: str  # In the registry, or else the same as `bundle`.
    bundle: str
    worse_than_input: bool
    run_id: str
    link: str  # To that run's page.
    mlflow: str  # The server, or the command that starts one.


class Summary(TypedDict):
    steps: int
    resumed_from: int | None
    best_step: int
    metrics: dict[str, float]


class Trained(Published, Summary):
    """With several seeds, the fields of one model are those of the first."""

    run: str
    models: list[str]
    seeds: list[Record]  # Each one's fields, if there are several.


class Tuned(Published):
    search: str
    config: str
    metric: str
    trials: list[Record]
    base: Record
    best: Record  # The base, unless a leader's gain was confirmed.
    gains: list[Record]  # Each leader's over the base, with its interval. More is better.
    pareto: list[Record]


class Column(TypedDict):
    name: str  # The metric's field in a row.
    title: str
    lower_is_better: bool
    decimals: int


class Evaluated(TypedDict):
    data: str  # This and the next two are joined over the sets.
    split: str
    data_key: str
    protocol: str
    protocol_description: str
    masked: int
    detector: str | None
    segmenter: str | None
    metrics: list[Column]
    sets: list[Record]
    results: list[Record]  # For each set, each model.
    summary: list[Record]  # For each set, each name: its means, and their `sd`.
    comparisons: list[Record]
    warnings: list[str]
    out: NotRequired[str | None]
    report: NotRequired[str | None]
    table: NotRequired[str | None]  # Of each image's scores.
    markdown: NotRequired[str | None]
    latex: NotRequired[str | None]
    figure: NotRequired[str | None]
    run_id: NotRequired[str]


class Dehazed(TypedDict):
    out: str
    images: int  # Or the frames of one video.
    videos: int
    skipped: int
    failed: list[str]
    left_out: list[str]  # Files that are no pictures, or are results.
    notes: list[str]  # What results lack of their inputs.
    cuts: NotRequired[int]  # Of a video.


class Promoted(TypedDict):
    alias: str
    model: str
    previous: str | None
    promoted: bool
    reason: str


class Exported(TypedDict):
    out: str
    bytes: int
    agreement: dict[str, float]


class StageResult(TypedDict):
    name: str
    verb: str
    skipped: bool
    result: Record


class Ran(TypedDict):
    stages: list[StageResult]
    failed: list[str]


class JobState(TypedDict):
    """With the fields of the job's own result, if its verb was given `--json`."""

    job: str
    status: str  # PENDING, RUNNING, SUCCEEDED, FAILED or STOPPED.
    command: str
    exit_code: int | None  # Null until the job ends.
    progress: str  # The last line of its log.
    message: str  # For a failure, its cause.


class Listed(TypedDict, total=False):
    runs: list[Record]
    searches: list[Record]
    jobs: list[Record]
    models: list[Record]


class Registered(TypedDict):
    model: str
    worse_than_input: bool


class Pruned(TypedDict):
    deleted: bool  # False if it only shows what would go.
    items: list[Record]
    bytes: int
    kept: list[str]  # What was spared, and why.


class Initialised(TypedDict):
    out: str
    written: list[str]
    kept: list[str]


class Finding(TypedDict):
    place: str  # driver, cluster, or a node's address.
    check: str
    passed: bool
    detail: str  # For a failure, the cause and its fix.


class Checked(TypedDict):
    passed: bool
    findings: list[Finding]
