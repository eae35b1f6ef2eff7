"""Each compiler against the reference evaluator, on views that are surrounded by canaries."""

import dataclasses
import re
import struct

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import (
    GF,
    Boolean,
    Clifford,
    DoubleDouble,
    Interval,
    LogSemiring,
    Quaternion,
)
from gentensor.kernels.cpu.contract_kernel import contract_source
from gentensor.kernels.cpu.device import Cpu
from gentensor.kernels.cpu.fold import fold_source
from gentensor.kernels.cpu.jit import Target, compile_object, host
from gentensor.kernels.cpu.map import map_source
from gentensor.kernels.cpu.pool import pool_source
from gentensor.kernels.cpu.scan import scan_source
from gentensor.kernels.cpu.tiles import Tile, sweep_source
from gentensor.kernels.cuda.nvrtc import compile_cuda
from gentensor.kernels.cuda.source import cuda_source
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.runtime.reference import Reference
from tests.kernels.programs import PROGRAMS, nest_and_shapes

SIZES = [(1, 1, 1), (2, 3, 37), (19, 13, 3), (1, 2, 300)]


def run(device, program, sizes, margin):
    """The whole of each array afterwards. Small whole numbers add up exactly in any order."""
    rng = np.random.default_rng(0)
    nest, shapes = nest_and_shapes(program, sizes)
    parents, views = [], []
    for slot, shape in zip(program.inputs + program.outputs, shapes, strict=True):
        padded = (
            shape[0] + 2,
            *(size + 2 * margin for size in shape[1:]),
            stored(slot).width + margin,
        )
        values = rng.integers(-9, 9, padded).astype(slot.type.dtype)
        if slot.type.wide:
            values[..., margin + 1 :: 2] = 0
        parents.append(device.upload(values))
        inside = (slice(margin, margin + size) for size in shape[1:])
        rows, dtype = parents[-1].indexed((slice(1, -1), *inside)), slot.type.dtype
        views.append(rows.part(margin * dtype.itemsize, dtype, stored(slot).width))
    device.run(program, nest, views)
    return [device.download(parent) for parent in parents]


def compare(device, name, sizes, margin):
    expected = run(Reference(), PROGRAMS[name], sizes, margin)
    for backwards in (False, True):
        device.backwards = backwards  # The emulator's order of threads.
        for ours, theirs in zip(run(device, PROGRAMS[name], sizes, margin), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("margin", [0, 1])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_results_and_canaries(name, sizes, margin, device):
    compare(find_device(device), name, sizes, margin)


@dataclasses.dataclass(frozen=True)
class OtherWidth(Target):
    """The host, with vectors of another width. LLVM splits them if it must."""

    vector_bytes: int = 0


@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize("name", PROGRAMS)
def test_other_vector_widths(name, width):
    device = Cpu(OtherWidth(*dataclasses.astuple(host()), width))
    for sizes in ((19, 35, 3), (2, 3, 37)):
        compare(device, name, sizes, 0)


ELF, MACH_O = b"\x7fELF", b"\xcf\xfa\xed\xfe"


@pytest.mark.parametrize(
    ("target", "magic"),
    [
        (Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"), ELF),
        (Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), ELF),
        (Target("arm64-apple-darwin23.0.0", "apple-m1", ""), MACH_O),
    ],
    ids=["avx512", "arm linux", "arm macos"],
)
def test_other_processors_compile(target, magic):
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assert target.registers == 32
    for source in (
        map_source(PROGRAMS["map"], target),
        contract_source(PROGRAMS["scheme"], target),
        sweep_source(Tile.of(PROGRAMS["scheme"], target)),
    ):
        assert f"<{target.vector_bytes // 4} x float>" in source
        assert compile_object(source, target).startswith(magic)
    for source in (
        fold_source(PROGRAMS["fold"], target),
        fold_source(PROGRAMS["fold of integers"], target),
        scan_source(PROGRAMS["scan"], target),
        sweep_source(Tile.of(PROGRAMS["wide"], target)),
        pool_source(target),
    ):
        assert compile_object(source, target).startswith(magic)


@pytest.mark.parametrize(
    ("name", "architecture"),
    [(name, "sm_90") for name in PROGRAMS]
    + [(name, "sm_80") for name in ("map", "fold", "scan", "tropical")],
)
def test_nvrtc_compiles_without_spills(name, architecture, nvrtc):
    cubin, log = compile_cuda(cuda_source(PROGRAMS[name]), architecture)
    start, size, count = struct.unpack_from("<Q14xHH", cubin, 32)  # The last table of an ELF file.
    assert cubin.startswith(b"\x7fELF")
    assert len(cubin) >= start + size * count
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    assert "warning" not in log


@pytest.mark.parametrize(
    "algebra",
    [GF(2**61 - 1), GF(2**8), Quaternion[GF(7)], Interval, LogSemiring, Boolean, Clifford(3)],
    ids=repr,
)
def test_nvrtc_compiles_the_catalogue(algebra, nvrtc):
    source = gt.kernel_source(lambda a, b: a * b + a, algebra, algebra)
    assert "warning" not in compile_cuda(source, "sm_90").log


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64, DoubleDouble])
def test_nvrtc_compiles_the_elementary_functions(scalar, nvrtc):
    source = gt.kernel_source(lambda x: gt.atan2(gt.sin(x), gt.tanh(x)) ** gt.log1p(x), scalar)
    assert "warning" not in compile_cuda(source, "sm_90").log


def test_loops_that_leave_an_array_are_refused():
    program = PROGRAMS["tropical"]
    nest, shapes = nest_and_shapes(program, (2, 3, 4))
    arrays = [np.zeros((*shape, 1), np.float32) for shape in shapes]
    cpu = find_device("cpu")
    with pytest.raises(ShapeError, match="would leave"):
        cpu.run(program, nest, [*map(cpu.upload, [arrays[0][:, 1:], *arrays[1:]])])
    with pytest.raises(ShapeError, match="float32"):
        cpu.run(program, nest, [*map(cpu.upload, [arrays[0].astype(np.float16), *arrays[1:]])])
