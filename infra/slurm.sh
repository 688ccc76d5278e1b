#!/bin/bash
# Starts Ray on the nodes of a Slurm job, and runs one raydehaze command there:
#   sbatch --nodes=2 --gpus-per-node=4 slurm.sh check run.storage=/shared/raydehaze
#   sbatch --nodes=2 --gpus-per-node=4 slurm.sh train sgdn data.uri=/shared/pairs \
#       run.storage=/shared/raydehaze run.name=sgdn-1 train.batch_size=32
# Submit it from a shell in which raydehaze runs, and any MLFLOW_* and AWS_* variables are set.
# Before the time limit a run takes a last checkpoint, and the same command then resumes it.
#SBATCH --job-name=raydehaze
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --signal=B:TERM@120
set -euo pipefail

# Others can reach these nodes, so the cluster has a token.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_health_check_failure_threshold=20  # A node may be out of reach for a minute.
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp/ray-$SLURM_JOB_ID}  # Slurm's own is often too long for Ray.

# This script runs on the first node. If the others reach it by another address, set HEAD_ADDRESS.
first_address=$(hostname --all-ip-addresses | tr ' ' '\n' | grep -v '^169\.254\.' | sed -n 1p)
export RAY_ADDRESS=${HEAD_ADDRESS:-$first_address}:6379
start_node() {
    local role=(--head --node-ip-address="${RAY_ADDRESS%:*}" --include-dashboard=false)
    [ "$SLURM_NODEID" = 0 ] || role=(--address="$RAY_ADDRESS")
    unset RAY_ADDRESS
    exec ray start --block "${role[@]}" \
        --num-cpus="$SLURM_CPUS_ON_NODE" --num-gpus="${SLURM_GPUS_ON_NODE:-0}"
}
export -f start_node

# Slurm ends this step, and so Ray, when the script ends.
srun --cpus-per-task="$SLURM_CPUS_ON_NODE" bash -c start_node &
timeout 300 python - <<'EOF' || { echo "Not all nodes joined $RAY_ADDRESS. Set HEAD_ADDRESS."; exit 1; }
import os, time, ray
ray.init(logging_level="ERROR")
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
EOF

raydehaze "$@" &
driver=$!
trap 'kill $driver; wait $driver; exit' TERM
wait $driver
