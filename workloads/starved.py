"""Data-parallel training on one rank over NCCL, fed by forked workers that cannot keep up. It runs 24 steps."""

import time

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader

BATCH, WIDTH, STEPS = 1024, 2048, 24


def load(_index: list[int]) -> torch.Tensor:
    time.sleep(0.1)
    return torch.ones(BATCH, WIDTH)


def main() -> None:
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(WIDTH, WIDTH).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    for batch in DataLoader(range(STEPS), collate_fn=load, num_workers=2, pin_memory=True):
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
