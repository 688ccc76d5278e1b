"""A network whose widest form fails as a CUDA kernel does: for the rest of the process."""

import os

import torch


def fail():
    raise RuntimeError("CUDA error: an illegal memory access was encountered")


class Net(torch.nn.Conv2d):
    def __init__(self, width):
        super().__init__(3, 3, 1)
        if width == 2 and "STAND_IN_NODE" in os.environ:
            torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, fail
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
