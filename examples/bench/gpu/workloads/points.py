"""The workloads of points.lua in PyTorch."""

import torch

PARTS = 8


def workloads(
    points: torch.Tensor, ids: torch.Tensor, rows: torch.Tensor, cloud: torch.Tensor, matrices: torch.Tensor
) -> dict:
    heights = points[:, 2].contiguous()

    def partition() -> torch.Tensor:
        order = ids.to(torch.uint8).sort(stable=True).indices
        return points.index_select(0, order).split(ids.bincount(minlength=PARTS).tolist())[1]

    return {
        "partition": partition,
        "gather": lambda: points.index_select(0, rows),
        "sort": lambda: heights.sort().values,
        "distances": lambda: torch.cdist(cloud, cloud),
        "inverse_3x3": lambda: torch.linalg.inv(matrices),
    }
