"""Times PyTorch's FP16 paths: cuDNN and torch.compile, each as one CUDA graph.

A peer lives in a process of its own, so that all can compile at once. It then leaves the GPU
alone until asked, so that cuDNN and Triton choose their kernels undisturbed.
"""

import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import torch
from engines import error
from networks import NETWORKS
from torch import Tensor, nn

NAMES = ("cuDNN", "torch.compile")
GROUPS, REPLAYS = 15, 10

Function = Callable[[Tensor], Tensor]
Timings = dict[str, tuple[float, float]]  # by peer: milliseconds, and the output's error


def reference(net: nn.Module, x: Tensor, device: str) -> Tensor:
    """The outputs in true float32."""
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return torch.cat([net.to(device)(part.to(device)).cpu() for part in x.split(8)])


def prepare(net: nn.Module, x: Tensor, device: str) -> tuple[nn.Module, Tensor]:
    """Folds batch norm, and gives the network and its input the type and layout that suit it."""
    from torch.fx.experimental.optimization import fuse

    if any(isinstance(m, nn.BatchNorm2d) for m in net.modules()):
        net = fuse(net)
    dtype = torch.float32 if device == "cpu" else torch.float16
    if x.is_floating_point():
        x = x.to(dtype).contiguous(memory_format=torch.channels_last)
    net = net.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return net, x.to(device)


def capture(function: Function, x: Tensor) -> tuple[Callable[[], object], Tensor]:
    """Returns what repeats function(x), and the tensor that then holds the result."""
    if not x.is_cuda:
        return lambda: function(x), function(x)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            function(x)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = function(x)
    return graph.replay, y


def milliseconds(replay: Callable[[], object], on_gpu: bool) -> float:
    if not on_gpu:
        began = time.perf_counter()
        replay()
        return 1e3 * (time.perf_counter() - began)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(REPLAYS):
        replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / REPLAYS


def compiled(net: nn.Module, before_first_run: Callable[[], None]) -> Function:
    from torch._inductor import config
    from torch._inductor.compile_fx import compile_fx

    config.freezing, config.compile_threads = True, 1
    pending = [before_first_run]

    def backend(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> object:
        result = compile_fx(graph, inputs)
        while pending:
            pending.pop()()
        return result

    return torch.compile(net, backend=backend, dynamic=False)


def serve(pipe: Connection, name: str, batch: int, device: str) -> None:
    """Says when it has compiled, then answers each request with timings, or with a failure."""

    def await_request() -> None:
        pipe.send({})
        pipe.recv()

    warnings.simplefilter("ignore")
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    try:
        network = NETWORKS[name]
        net, x = network.load(), network.samples(batch)
        want = reference(net, x[:8], device).numpy()
        net, x = prepare(net, x, device)
        torch.backends.cudnn.benchmark = True
        runs = {NAMES[1]: capture(compiled(net, await_request), x), NAMES[0]: capture(net, x)}
        while True:
            timings = {}
            for peer, (replay, y) in runs.items():
                times = [milliseconds(replay, x.is_cuda) for _ in range(GROUPS)]
                timings[peer] = statistics.median(times), error(y[:8].cpu().numpy(), want)
            pipe.send(timings)
            pipe.recv()
    except Exception as failure:
        pipe.send(f"{type(failure).__name__}: {failure}"[:500])


class PeerError(Exception):
    pass


class Peer:
    def __init__(self, name: str, batch: int, device: str) -> None:
        context = multiprocessing.get_context("forkserver")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, name, batch, device))
        self.process.start()
        theirs.close()

    def answer(self) -> Timings:
        """The first answer is empty, and means that the peer has compiled."""
        try:
            answer: Any = self.pipe.recv()
        except EOFError:
            answer = "its process ended"
        if isinstance(answer, str):
            raise PeerError(answer)
        return dict(answer)

    def time(self) -> Timings:
        self.pipe.send(None)
        return self.answer()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
