"""The simulated GPU keeps CUDA's rules. The other tests of this folder are worth only as much as these."""

import json
import os
import subprocess

import pytest

# One import of torch serves every test: each piece of code runs in a fork, as a case does.
SERVER = """
import json, os, sys, textwrap, torch, torch._dynamo

for line in sys.stdin:
    code, variables = json.loads(line)
    if not os.fork():
        os.environ.update(variables)

        def failure(function):
            try:
                function()
            except Exception as error:
                return f"{type(error).__name__}: {error}".splitlines()[0]

        answer = None
        problem = failure(lambda: exec(textwrap.dedent(code), globals()))
        print(json.dumps(problem or answer), flush=True)
        os._exit(0)
    if os.wait()[1]:
        print('"it died"', flush=True)
"""


@pytest.fixture(scope="module")
def ask(gpu):
    """Runs code in a new process, and returns its `answer`, or the first line of its error."""
    variables = os.environ | gpu.variables | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([gpu.python, "-c", SERVER], env=variables, **pipes) as server:

        def run(code, **machine):
            print(json.dumps([code, gpu.machine(**machine)]), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield run


TRAIN = """
    def train(device, dtype=None):
        torch.manual_seed(0)
        layers = torch.nn.ModuleList([torch.nn.Conv1d(4, 8, 3), torch.nn.BatchNorm1d(8), torch.nn.GRU(8, 5)])
        audio, labels = torch.randn(2, 4, 20).to(device), torch.tensor([[1, 2], [3, 4]], device=device)
        conv, norm, gru = layers.to(device)
        optimizer = torch.optim.AdamW(layers.parameters(), lr=0.01)
        losses = []
        for _ in range(2):
            with torch.autocast(device, dtype, enabled=bool(dtype)):
                hidden = norm(conv(audio))
                scores = gru(hidden.permute(2, 0, 1))[0].log_softmax(-1)
                loss = torch.nn.functional.ctc_loss(scores, labels, [18, 18], [2, 2])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses, f"{hidden.dtype} {loss.dtype} {conv.weight.grad.device}"
"""


@pytest.mark.parametrize(("dtype", "error"), [("", 1e-5), ("float16", 1e-2), ("bfloat16", 3e-2)])
def test_training_gives_the_losses_of_the_cpu(ask, dtype, error):
    answer = ask(f"{TRAIN}\n    answer = train('cpu')[0], *train('cuda', {dtype and 'torch.' + dtype})")
    expected, losses, kinds = answer
    assert losses == pytest.approx(expected, rel=error)
    assert kinds == f"torch.{dtype or 'float32'} torch.float32 cuda:0"


def test_half_precision_overflows(ask):
    code = "x = torch.full((2, 2), 200.0, device='cuda').half(); answer = repr((x @ x)[0, 0])"
    assert ask(code) == "tensor(inf, device='cuda:0', dtype=torch.float16)"


@pytest.mark.parametrize(
    ("size", "dtype", "expected"),
    [(512, "float16", "(512+0j)"), (400, "float16", "powers of two"), (512, "bfloat16", "BFloat16")],
)
def test_a_half_precision_spectrum_has_the_limits_of_cufft(ask, size, dtype, expected):
    code = f"""
        audio = torch.ones({size}, device="cuda", dtype=torch.{dtype})
        answer = str(torch.stft(audio, {size}, center=False, return_complex=True)[0].item())
    """
    assert expected in ask(code)


@pytest.mark.parametrize(
    ("code", "is_allowed"),
    [
        ("gpu + cpu", False),
        ("torch.cat([gpu, cpu])", False),
        ("cpu[gpu.long()]", False),
        ("cpu.sum().add_(gpu.sum())", False),
        ("gpu + gpu.to('cuda:1')", False),
        ("torch.nn.LSTM(3, 2)(gpu[None])", False),
        ("gpu + cpu.sum()", True),
        ("gpu[cpu.long()]", True),
        ("cpu.copy_(gpu)", True),
        ("torch.add(gpu, gpu, out=gpu.new_empty(0))[2].item()", True),
    ],
)
def test_devices_do_not_mix(ask, code, is_allowed):
    error = ask(f"cpu = torch.ones(3); gpu = cpu.cuda(); {code}", gpus=2)
    assert error is None if is_allowed else "device" in error


def test_another_thread_has_the_gpu_too(ask):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        answer = ThreadPoolExecutor().submit(lambda: torch.ones(3, device="cuda").sum().item()).result()
    """
    assert ask(code) == 3


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("torch.cuda.device_count()", "None"),  # asks NVML
        ("torch._C._cuda_getDeviceCount()", "Cannot re-initialize CUDA in forked subprocess"),
        ("__import__('ctypes').CDLL('libcuda.so.1').cuInit(0)", "CUDA driver initialization failed"),
    ],
)
def test_a_fork_cannot_use_what_its_parent_started(ask, start, expected):
    code = f"""
        {start}
        reader, writer = os.pipe()
        if not os.fork():
            os.write(writer, str(failure(lambda: torch.ones(1).cuda())).encode())
            os._exit(0)
        answer = os.read(reader, 1000).decode()
    """
    assert expected in ask(code)


@pytest.mark.parametrize(
    "lookup",
    [
        "table[index]",
        "torch.nn.functional.embedding(index, table)",
        "table.gather(0, index[None])",
        "torch.nn.functional.cross_entropy(table[:1], index)",
    ],
)
def test_an_index_out_of_range_spoils_the_process(ask, lookup):
    code = f"""
        table, index = torch.ones(3, 3).cuda(), torch.tensor([7]).cuda()
        answer = [failure(lambda: {lookup}), failure(lambda: table + 1), failure(table.cpu)]
        try:
            torch.cuda.synchronize()
        except torch.AcceleratorError as error:
            answer.append(error.error_code)
    """
    assert ask(code) == [*["AcceleratorError: CUDA error: device-side assert triggered"] * 3, 710]


def test_memory_is_counted_and_runs_out(ask):
    code = """
        fill = lambda megabytes: failure(lambda: torch.zeros(megabytes << 18, device="cuda"))
        answer = [fill(1 << 20), fill(120), fill(40), torch.cuda.max_memory_allocated() >> 20]
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(0.25)
        answer += [fill(40), fill(20)]
    """
    huge, large, fitting, peak, capped, small = ask(code, memory_mb=100)
    assert all(error.startswith("OutOfMemoryError: CUDA out of memory") for error in (huge, large, capped))
    assert (fitting, peak, small) == (None, 40, None)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"fault": "busy"}, "busy or unavailable"),
        ({"fault": "lost"}, "No CUDA GPUs are available"),
        ({"fault": "ecc"}, "uncorrectable ECC error"),
        ({"cuda": 12020}, "driver on your system is too old (found version 12020)"),
        ({"capability": 70}, "no kernel image is available"),
        ({"memory_mb": 1, "mig": 2}, "NVML_SUCCESS == r INTERNAL ASSERT FAILED"),
    ],
)
def test_a_machine_fails_in_cudas_words(ask, machine, expected):
    assert expected in ask("torch.ones(1, device='cuda')", **machine)


def test_a_gpu_is_lost_in_the_middle(ask, tmp_path):
    code = f"""
        tensor = torch.ones(1, device="cuda") + 1
        open({str(tmp_path / "now")!r}, "w").close()
        answer = failure(lambda: tensor + 1)
    """
    assert "unspecified launch failure" in ask(code, fault="lost", fault_after=tmp_path / "now")


def test_a_gpu_in_exclusive_mode_takes_one_process(ask):
    code = """
        import signal
        reader, writer = os.pipe()
        if not (first := os.fork()):
            os.write(writer, str(failure(lambda: torch.ones(1).cuda())).encode())
            signal.pause()
        answer = [os.read(reader, 1000).decode(), failure(lambda: torch.ones(1).cuda())]
        os.kill(first, signal.SIGKILL)
    """
    first, second = ask(code, mode=3)
    assert first == "None"
    assert "busy or unavailable" in second


def test_ranks_share_their_gradients(ask, tmp_path):
    code = f"""
        rank = int(not os.fork())
        torch.cuda.set_device(rank)
        torch.distributed.init_process_group("nccl", "file://{tmp_path}/store", rank=rank, world_size=2)
        layer = torch.nn.Linear(1, 1).cuda()
        model = torch.nn.parallel.DistributedDataParallel(layer, device_ids=[rank])
        for _ in range(2):
            model.zero_grad()
            model(torch.full([1], 1.0 + rank, device="cuda")).backward()
        torch.distributed.barrier()
        if rank:
            os._exit(0)
        answer = layer.weight.grad.item()
    """
    assert ask(code, gpus=2) == 1.5


def test_a_python_that_a_command_starts_has_the_gpu_and_its_sitecustomize(gpu, project):
    project.write("site/sitecustomize.py", "import os; os.environ['CUSTOMIZED'] = 'yes'")
    project.write(
        "train.py",
        """
        import ctypes, os, torch
        assert os.environ["CUSTOMIZED"]
        torch.nn.Linear(2, 1).cuda()(torch.ones(2).cuda()).sum().backward()
        if not os.fork():
            os._exit(ctypes.CDLL("libcuda.so.1").cuInit(0))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
        """,
    )
    project.write("train.sh", "PYTHONPATH=site python train.py")
    done = project.call(
        "try", "sh train.sh {nemo}", "1s", "--no-probes", "--json", *gpu.flags, env=gpu.variables
    )
    result = json.loads(done.stdout)
    assert (result["verdict"], result["device_name"]) == ("trained", "Simulated GPU")
    assert result["grad_norm"] > 0  # so oddclip's own sitecustomize ran too
