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
    mlflow: str


class Summary(TypedDict):
    steps: int
    resumed_from: int | None
    best_step: int
    metrics: dict[str, float]


class Trained(Published, Summary):
    run: str


class Tuned(Published):
    search: str
    config: str
    trials: list[Record]
    base: Record
    best: Record
    pareto: list[Record]


class Evaluated(TypedDict):
    data: str
    split: str
    data_key: str
    protocol: str
    protocol_description: str
    masked: int
    detector: str | None
    results: list[Record]
    comparisons: list[Record]
    warnings: list[str]
    out: NotRequired[str | None]
    report: NotRequired[str | None]
    table: NotRequired[str | None]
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
    message: str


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
