"""Where a network runs, and in which number format."""

from dataclasses import dataclass
from typing import TypeVar

import torch

from dfpn_core.recipe import Precision
from dfpn_core.threads import usable_cores

Network = TypeVar("Network", bound=torch.nn.Module)

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, precision: Precision = "auto") -> "Compute":
        """This process's GPU or else the CPU; `auto` is the fastest format it has natively."""
        if torch.get_num_threads() > usable_cores():  # torch knows nothing of quotas.
            torch.set_num_threads(usable_cores())
        if torch.cuda.is_available():
            device = torch.device("cuda", torch.cuda.current_device())
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            fastest = "bf16" if has_bf16 else "fp16"
        else:
            device = torch.device("cpu")
            fastest = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
        return cls(device, _DTYPES[fastest if precision == "auto" else precision])

    def place(self, network: Network) -> Network:
        """Move `network` to the device, in the layout that its fast convolutions use."""
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def synchronise(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
