"""In each of Ray's workers, lets the CPU play the GPUs that the node declares, and keeps a record.

A GPU is named by its node and its number there, as CUDA would find it in that process.
"""

import json
import os

import torch
from torch import distributed

from raydehaze.inference import compute
from raydehaze.training.runtime import Runtime

RECORD, NODE, BROKEN = "STAND_IN_RECORD", "STAND_IN_NODE", "STAND_IN_BROKEN"


def note(event, **fields):
    with open(os.environ[RECORD], "a") as record:
        print(json.dumps({"event": event, "process": os.getpid(), **fields}), file=record)


def _gpu(device):
    if (device := torch.device(device)).type != "cuda":
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")
    return f"{os.environ.get(NODE, 'here')}/{visible[device.index or 0]}"


def install():
    if os.environ.get(BROKEN):
        return
    choose, start, join = compute.Compute.choose, Runtime.__init__, distributed.init_process_group

    def choose_the_cpu(device="auto", precision="auto"):
        if isinstance(device, str):  # The loop's own is noted below.
            note("model", gpu=_gpu("cuda" if device == "auto" else device))
        return choose("cpu", precision)

    def start_on_the_cpu(runtime, device="cpu"):
        start(runtime)
        note("training", gpu=_gpu(device), rank=runtime.rank)

    def join_over_gloo(backend, **options):
        bound = _gpu(f"cuda:{os.environ['LOCAL_RANK']}") if "nccl" in backend else None
        note("group", backend=backend, interface=os.environ["NCCL_SOCKET_IFNAME"], gpu=bound)
        join("gloo", **options)

    compute.gpu_fault, compute.Compute.choose = lambda index=None: None, choose_the_cpu
    Runtime.__init__, distributed.init_process_group = start_on_the_cpu, join_over_gloo
