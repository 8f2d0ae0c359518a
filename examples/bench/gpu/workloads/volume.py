"""The workloads of volume.lua in PyTorch. Layouts and coordinates are converted beforehand, outside the timing."""

import torch
from torch.nn import functional


def workloads(volume: torch.Tensor, points: torch.Tensor) -> dict:
    volume = volume.movedim(-1, 1).contiguous()
    upstream = volume.clone()
    cell = 2 / (volume.shape[-1] - 1)
    grid = (points * cell - 1).flip(-1)

    def resample_and_gradient(by: int, upstream: torch.Tensor):
        arguments = [volume, grid]
        arguments[by] = arguments[by].detach().requires_grad_()

        def run() -> torch.Tensor:
            out = functional.grid_sample(*arguments, align_corners=True)
            return torch.autograd.grad(out, arguments[by], upstream)[0]

        return run

    radius, sigma = 6, 1.5
    taps = torch.exp(-0.5 * (torch.arange(-radius, radius + 1, device=volume.device) / sigma) ** 2)
    taps /= taps.sum()
    kernels = [taps.reshape(1, 1, *shape) for shape in ((-1, 1, 1), (1, -1, 1), (1, 1, -1))]

    def gaussian() -> torch.Tensor:
        out = volume
        for kernel in kernels:
            out = functional.conv3d(out, kernel, padding="same")
        return out

    return {
        "resample": lambda: functional.grid_sample(volume, grid, align_corners=True),
        "resample_and_data_grad": resample_and_gradient(0, upstream),
        "resample_and_point_grad": resample_and_gradient(1, upstream * cell),
        "max_pool": lambda: functional.max_pool3d(volume, 2),
        "avg_pool": lambda: functional.avg_pool3d(volume, 2),
        "gaussian": gaussian,
    }
