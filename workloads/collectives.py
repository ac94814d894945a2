"""Three collectives of known sizes in each of 20 steps. Rank 1 multiplies three times as often before them.

torchrun --standalone --nproc-per-node 2 collectives.py
"""

import os

import torch
from torch import distributed

STEPS = 20


def mebibytes(count: int) -> torch.Tensor:
    return torch.zeros(count << 18, device="cuda")


def main() -> None:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl")
    ranks = distributed.get_world_size()
    matrix = torch.ones(4096, 4096, device="cuda")
    summed, gathered, scattered = mebibytes(64), mebibytes(32), mebibytes(16)
    share, part = mebibytes(32 // ranks), mebibytes(16 // ranks)
    for _ in range(STEPS):
        with torch.cuda.nvtx.range("step"):
            for _ in range(3 if distributed.get_rank() == 1 else 1):
                matrix @ matrix
            distributed.all_reduce(summed)
            distributed.all_gather_into_tensor(gathered, share)
            distributed.reduce_scatter_tensor(part, scattered)
            torch.cuda.synchronize()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
