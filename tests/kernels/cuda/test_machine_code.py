"""What NVRTC makes of the main kernels, for an A100 and an H100."""

import importlib.metadata
import operator
import re
import subprocess
from collections import Counter

import pytest

import gentensor as gt
from gentensor.algebras import GF, Clifford, DoubleDouble, LogSemiring, MaxPlus, Quaternion
from gentensor.kernels.cuda.driver import MOST_SHARED_BYTES
from gentensor.kernels.cuda.nvrtc import compile_cuda
from gentensor.kernels.cuda.source import contract_source, cuda_source, table_source
from gentensor.kernels.cuda.tiles import Aspect, tile_for
from gentensor.kernels.programs.primitives import Contract, Fold, Map, SegmentedFold, WithEpilogue
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import apply
from tests.kernels.arrays import programs_of

Q = Quaternion[gt.float32]

architectures = pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])


@pytest.fixture
def machine_code(nvrtc, tmp_path):
    """The listing of a module, which must compile with no warning, spill or stack."""
    files = importlib.metadata.files("nvidia-cuda-nvdisasm")
    disassembler = next(file for file in files if file.stem == "nvdisasm").locate()

    def listing(source, architecture):
        cubin, log = compile_cuda(source, architecture)
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log
        assert "warning" not in log
        (tmp_path / "cubin").write_bytes(cubin)
        return subprocess.check_output([disassembler, "-c", tmp_path / "cubin"], text=True)

    return listing


def instructions(listing):
    return Counter(re.findall(r"\*/\s+(?:@!?U?P\d+\s+)?([A-Z][\w.]*)", listing))


def inner_loop(listing, instruction):
    """The shortest stretch from a label to a branch back to it that has the instruction."""
    loops = re.finditer(r"^(?=(\.L_x_\d+):(.*?)BRA `\(\1\))", listing, re.MULTILINE | re.DOTALL)
    return instructions(min((x[2] for x in loops if instruction in x[2]), key=len))


def product_of(algebra, mode):
    x = gt.ones((2, 2), algebra, device="emulator")
    programs = programs_of(gt.precision(mode)(lambda: x @ x))
    return next(program for program in programs if isinstance(program, Contract))


def source_of(program, aspect=Aspect.SQUARE):
    return contract_source(program, tile_for(program, aspect, MOST_SHARED_BYTES))


@architectures
@pytest.mark.parametrize(
    ("algebra", "mode", "aspect", "product", "copy"),
    [
        (Q, "tf32", Aspect.SQUARE, "HMMA.1688.F32.TF32", "LDGSTS.E.128"),
        (Q, "tf32", Aspect.NARROW, "HMMA.1688.F32.TF32", "LDGSTS.E.128"),
        (gt.float32, "tf32", Aspect.SQUARE, "HMMA.1688.F32.TF32", "LDGSTS.E"),
        (Clifford(3)[gt.float32], "tf32", Aspect.SQUARE, "HMMA.1688.F32.TF32", "LDGSTS.E.128"),
        (Clifford(3)[gt.float16], "strict", Aspect.SQUARE, "HMMA.16816.F32", "LDGSTS.E.128"),
        (Clifford(4)[gt.float16], "strict", Aspect.SQUARE, "HMMA.16816.F32", "LDGSTS.E.128"),
        (Quaternion[gt.float16], "strict", Aspect.NARROW, "HMMA.16816.F32", "LDGSTS.E.64"),
        (Quaternion[gt.bfloat16], "strict", Aspect.SQUARE, "HMMA.16816.F32.BF16", "LDGSTS.E.64"),
    ],
    ids=str,
)
def test_tensor_cores(algebra, mode, aspect, product, copy, architecture, machine_code, emulator):
    listing = machine_code(source_of(product_of(algebra, mode), aspect), architecture)
    inner = inner_loop(listing, "HMMA")
    assert inner[product] >= 16
    assert not any(name.startswith(("FFMA", "LDG", "STS")) for name in inner)
    assert instructions(listing)[copy]


@architectures
@pytest.mark.parametrize("aspect", [Aspect.SQUARE, Aspect.NARROW], ids=str)
@pytest.mark.parametrize("mode", ["strict", "fast"])
def test_plain_tiles_are_mostly_products(mode, aspect, architecture, machine_code, emulator):
    program = product_of(Q, mode)
    listing = machine_code(source_of(program, aspect), architecture)
    inner, every = inner_loop(listing, "FFMA"), instructions(listing)
    assert inner["FFMA"] > 0.8 * inner.total()
    assert [name for name in inner if name.startswith("LDS")] == ["LDS.128"]
    assert {"LDGSTS.E.128", "STG.E.128"} <= every.keys()
    assert "HMMA" not in listing
    assert tile_for(program, aspect, MOST_SHARED_BYTES).depth >= 8


@pytest.mark.parametrize(
    ("algebra", "aspect"),
    [
        (gt.float32, Aspect.SQUARE),
        (gt.float64, Aspect.NARROW),
        (Q, Aspect.THIN),
        (MaxPlus[gt.float32], Aspect.SQUARE),
        (DoubleDouble, Aspect.SQUARE),
        (GF(2**31 - 1), Aspect.SQUARE),
    ],
    ids=str,
)
def test_other_algebras_keep_to_their_registers(algebra, aspect, machine_code, emulator):
    assert "LDGSTS" in machine_code(source_of(product_of(algebra, "strict"), aspect), "sm_90")
    assert "STG" in machine_code(gt.kernel_source(operator.mul, algebra, algebra), "sm_90")


def test_a_fields_tables_compile(machine_code, emulator):
    assert "STG" in machine_code(gt.kernel_source(operator.add, GF(3**5), GF(3**5)), "sm_90")


@architectures
def test_an_epilogue_fits_beside_the_sums(architecture, machine_code, emulator):
    program = product_of(Q, "tf32")
    (slot,) = program.outputs

    def activation(total, bias, floor):
        return [[apply("max", x + y, floor[0]) for x, y in zip(total, bias, strict=True)]]

    epilogue = Map(trace(activation, slot, slot, slot._replace(width=1)), uniform=(2,))
    every = instructions(
        machine_code(cuda_source(WithEpilogue(program, epilogue, False)), architecture)
    )
    assert every["FMNMX.NAN"] == 4 * every["STG.E.128"] > 0


@architectures
@pytest.mark.parametrize("algebra", [Q, Quaternion[gt.float16], gt.float32, gt.bfloat16], ids=str)
def test_maps_move_16_bytes_at_once(algebra, architecture, machine_code):
    source = gt.kernel_source(operator.mul, algebra, algebra)
    every = instructions(machine_code(source, architecture))
    assert (every["LDG.E.128"], every["STG.E.128"]) == (2, 1)


def test_a_gpu_with_no_asynchronous_copies(machine_code, emulator):
    program = product_of(Q, "fast")
    listing = machine_code(
        contract_source(program, tile_for(program, Aspect.SQUARE, 64 << 10)), "sm_75"
    )
    assert "FFMA" in listing
    assert "LDGSTS" not in listing


def test_a_graphs_table_is_filled_from_the_arguments(machine_code):
    assert "LDG" not in machine_code(table_source(), "sm_90")


def test_gates_and_updates_in_place_compile(machine_code, emulator):
    table = gt.nn.Embedding(40, 40, sparse=True, algebra=LogSemiring, device="emulator")

    def step():
        rows = table(list(range(40)))
        (rows @ rows).value.sum().backward()
        gt.optim.Adam(table.parameters()).step()

    programs = programs_of(step)
    gated = next(x for x in programs if isinstance(x, Fold) and x.gated)
    updating = next(x for x in programs if isinstance(x, SegmentedFold) and x.updates)
    for program in (gated, updating):
        assert "STG" in machine_code(cuda_source(program), "sm_90")
