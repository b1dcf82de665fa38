import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import lattice as lt
from lattice.runtime.devices import find_device
from lattice.runtime.pool import Pool
from tests import oracle

_PREAMBLE = """
import os, sys, threading, numpy as np, lattice as lt
def check():
    field = lt.Lattice((300, 400)).field(np.ones((400, 300, 5))).to(sys.argv[1])
    assert (lt.slice_sum(field.copy()) == 300).all()
    return field
"""


def test_calls_from_many_threads(device):
    extents = (22, 26, 18, 4)
    values = [oracle.random_values(extents, (3,), seed=seed) for seed in range(2)]
    shared = lt.Lattice(extents).field(values[0]).to(device)

    def work(number):
        field = lt.Lattice(extents).field(values[1]).to(device) if number % 2 else shared
        return [lt.slice_sum(field, number % 4) for _ in range(30)]

    with ThreadPoolExecutor(8) as threads:
        for number, results in enumerate(threads.map(work, range(16))):
            oracle.assert_sums(results[0], values[number % 2], 4, number % 4)
            assert len({sums.tobytes() for sums in results}) == 1


def test_a_clean_exit_when_a_thread_came_first(device, run_python):
    script = "kept = []; t = threading.Thread(target=lambda: kept.append(check())); t.start(); t.join(); check()"
    done = run_python("-W", "error::UserWarning", "-c", _PREAMBLE + script, device)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_works_on_the_cpu_and_is_told_why_not_on_the_gpu(device, run_python):
    script = """
field = check()
if os.fork() == 0:
    try:
        print(lt.slice_sum(field)[0, 0], flush=True)
    except lt.DeviceError as error:
        print(error, flush=True)
    os._exit(0)
assert os.wait()[1] == 0
check()"""
    done = run_python("-c", _PREAMBLE + script, device, OMP_NUM_THREADS=2)
    assert done.returncode == 0
    assert ("spawn" if device == "gpu" else "300.0") in done.stdout


def test_a_child_that_imports_us_after_its_parent_used_openmp_does_not_hang(run_python):
    script = f"""
import os, signal, sys
exec({_PREAMBLE!r})
check()
for name in [name for name in sys.modules if name.startswith("lattice")]:
    del sys.modules[name]
if os.fork() == 0:
    signal.alarm(20)
    exec({_PREAMBLE!r})
    check()
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert run_python("-c", script, "cpu", OMP_NUM_THREADS=2).returncode == 0


def test_interrupted_calls_leave_sums_right_and_the_exit_clean(device, run_python):
    script = """
import signal
field = check()
lt.slice_sum(field, 0), lt.slice_sum(field, 1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for n in range(1500):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + n * 1e-7)
        while True:
            assert lt.slice_sum(field, n % 2)[-1, 2] == (400, 300)[n % 2]
    except KeyboardInterrupt:
        pass
check()"""
    done = run_python("-c", _PREAMBLE + script, device)
    assert done.returncode == 0, done.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_any_order_with_cupy_and_torch(run_python, order):
    for name in ("cupy", "torch"):
        pytest.importorskip(name)
    steps = ["check()", "import cupy; a = cupy.ones((2, 3))", "import torch; b = torch.ones((2, 3), device='cuda')"]
    last = "print([lt.slice_sum(lt.Lattice((3, 2)).field(x + 1)).tolist() for x in (a, b)]); check()"
    done = run_python("-c", _PREAMBLE + "\n".join([*(steps[n] for n in order), last]), "gpu")
    assert (done.returncode, done.stdout, done.stderr) == (0, "[[6.0, 6.0], [6.0, 6.0]]\n", "")


def test_memory_is_flat_over_10000_calls(device, run_python):
    script = """
from lattice.runtime.devices import find_device
device, allocations = find_device(sys.argv[1]), []
if device.cuda:
    from pycuda import driver
    for name in ("mem_alloc", "pagelocked_empty"):
        setattr(driver, name, lambda *a, real=getattr(driver, name), **k: allocations.append(a) or real(*a, **k))
lattice, values = lt.Lattice((4, 6, 2, 8)), np.ones((8, 2, 6, 4, 9))
def used_after(calls):
    for n in range(calls):
        assert lt.slice_sum(lattice.field(values).to(sys.argv[1]), n % 4).sum() == values.size
    return np.array([int(open("/proc/self/statm").read().split()[1]) * 4096, len(allocations)])
print(*-(used_after(500) - used_after(10_000)))"""
    done = run_python("-c", _PREAMBLE + script, device)
    resident_growth, new_allocations = map(int, done.stdout.split())
    assert resident_growth < 1 << 20
    assert new_allocations == 0


def test_exhausted_memory_raises_and_the_next_call_works(device, run_python):
    script = """
import resource
field = check()
if sys.argv[1] == "cpu":
    resource.setrlimit(resource.RLIMIT_AS, (1 << 36, 1 << 36))
    wanted = 1 << 37
else:
    wanted = lt.runtime.devices.find_device("gpu").total_bytes - 1024
for nbytes in (wanted, 1 << 42):
    try:
        lt.Lattice((nbytes // 16,)).zeros(device=sys.argv[1])
    except MemoryError as error:
        print(isinstance(error, lt.LatticeError), error)
check()"""
    done = run_python("-c", _PREAMBLE + script, device)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.startswith("True") and "Drop fields" in line for line in done.stdout.splitlines()] == [True, True]


def test_asking_for_a_gpu_never_gives_the_cpu(run_python):
    done = run_python("-c", _PREAMBLE + "check()", "gpu", CUDA_VISIBLE_DEVICES="")
    assert "DeviceError: cannot use a GPU" in done.stderr


@pytest.mark.gpu
def test_choosing_a_gpu():
    assert lt.Lattice((2,)).zeros(device="gpu:0").device == "gpu:0"
    with pytest.raises(lt.DeviceError, match="there is no gpu:99"):
        find_device("gpu:99")


@pytest.mark.gpu
def test_release_memory_empties_the_pool():
    pool = find_device("gpu").memory._device
    lt.Lattice((1 << 20,)).zeros(device="gpu")
    assert pool.idle_bytes >= 16 << 20
    lt.release_memory()
    assert pool.idle_bytes == 0


def test_a_pool_reuses_blocks_and_keeps_few_idle():
    freed = []
    pool = Pool(bytearray, lambda block: freed.append(len(block)), idle_limit=4096)
    first = pool.lease(1000).memory
    assert pool.lease(1024).memory is first
    held = [pool.lease(size) for size in (1024, 1024, 2048, 2048, 8192)]
    assert len({id(lease.memory) for lease in held}) == 5
    held.clear()
    assert 0 < pool.idle_bytes <= 4096
    pool.release_idle()
    assert sorted(freed) == [1024, 1024, 2048, 2048, 8192]


def test_something_that_is_not_a_stream():
    with pytest.raises(lt.InvalidTypeError, match="stream, got int"), lt.use_stream(5):
        pass
