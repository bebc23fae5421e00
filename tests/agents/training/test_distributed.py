"""Two torchrun nodes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import node
import psutil
import pytest
import torch

from textgym.storage.run_files import read_metrics

SMALL = "env=textgym/Reverse-v0", "policy={width: 8}", "batch_size=8", "lr_schedule=1", "save_every=0.2"


@pytest.fixture
def launch(tmp_path):
    """Each node has a folder of its own, as on machines that share no disk."""
    started = []

    def nodes(*command):
        with socket.create_server(("127.0.0.1", 0)) as free:
            place = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
        for rank in range(2):
            (folder := tmp_path / f"node{rank}").mkdir(exist_ok=True)
            torchrun = [
                sys.executable,
                "-m",
                "torch.distributed.run",
                *place,
                f"--node-rank={rank}",
                *map(str, command),
            ]
            environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            started.append(subprocess.Popen(torchrun, cwd=folder, env=environment, **output))
        return started[-2:]

    yield nodes
    for process in started:
        process.terminate()


def outcomes(nodes):
    return [(process.communicate(timeout=120)[0], process.returncode)[::-1] for process in nodes]


def test_nodes_agree_with_each_other_and_with_one_process(launch, tmp_path):
    assert [status for status, _ in outcomes(launch(Path(node.__file__), tmp_path))] == [0, 0]
    (first, weights), (second, others_weights) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert torch.equal(weights, others_weights)
    for name, alone in node.results().items():
        assert torch.equal(first[name], second[name]), name
        assert alone.abs().max() > 0
        assert first[name] == pytest.approx(alone, abs=2e-5), name


def test_a_killed_rank_ends_the_job_which_then_resumes(launch, tmp_path):
    nodes, run = launch("-m", "textgym", "train", *SMALL, "updates=100000", "--out", "run"), tmp_path / "node0/run"
    deadline = time.monotonic() + 120
    while not (run / "policy.safetensors").exists():
        assert time.monotonic() < deadline
        assert nodes[0].poll() is None
        time.sleep(0.1)
    psutil.Process(nodes[1].pid).children()[0].send_signal(signal.SIGKILL)
    (status, output), (others_status, _) = outcomes(nodes)
    assert status
    assert others_status
    assert "--resume" in output

    before = read_metrics(run)
    resumed = outcomes(launch("-m", "textgym", "train", f"updates={len(before) + 3}", "--out", "run", "--resume"))
    assert [(status, "Saved in" in output) for status, output in resumed] == [(0, True), (0, False)]
    after = read_metrics(run)
    assert [metrics["reward"] for metrics in after[:-3]] == [metrics["reward"] for metrics in before]
    assert not any((tmp_path / "node1").iterdir())
