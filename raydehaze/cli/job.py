"""Where a submitted job starts, on the cluster."""

import os

from raydehaze.cli.app import main
from raydehaze.cluster.job_package import SUBMITTERS_TRACKING_URI
from raydehaze.config.files import JOB_FOLDER, PACKAGE

if __name__ == "__main__":
    (PACKAGE / JOB_FOLDER).mkdir(exist_ok=True)
    os.chdir(PACKAGE / JOB_FOLDER)
    if fallback := os.environ.get(SUBMITTERS_TRACKING_URI):
        os.environ.setdefault("MLFLOW_TRACKING_URI", fallback)
    main()
