"""The command, plugins and pickles, each in a process of its own."""

import os
import pickle
import re
import subprocess
import sys
import textwrap
from fractions import Fraction
from pathlib import Path

import pytest

import gentensor as gt
from gentensor import algebras
from gentensor._cli import main
from gentensor.algebras import GF, Clifford, Dual, Mod, Object, Octonion, Quaternion, cayley_dickson
from tests import ROOT, declared

SPLIT = """
import gentensor as gt

class Split(gt.VectorSpace, laws=gt.laws.commutative_ring):
    "Declared outside gentensor."
    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    def __mul__(self, o):
        return Split(self.re * o.re + self.im * o.im, self.re * o.im + self.im * o.re)
"""
PROJECT = """
[project]
name = "split-plugin"
version = "1"

[project.entry-points."gentensor.algebras"]
Broken = "no_such_module:Broken"
NoAlgebra = "math:pi"
Quaternion = "split_plugin:Split"
Split = "split_plugin:Split"
"""


def python(*arguments, path=(), **options):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [ROOT, *path]))}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, **options
    )
    assert done.returncode == 0, done.stderr.decode()
    return done


def test_an_installed_plugin(tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    project.mkdir()
    (project / "split_plugin.py").write_text(SPLIT)
    (project / "pyproject.toml").write_text(PROJECT)
    python("-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site, project)
    use = """
        import gentensor as gt
        from gentensor.algebras import Quaternion, Split
        print((gt.tensor([2, 1], Split) ** 2).item(), len(Quaternion.one))
    """
    done = python("-c", textwrap.dedent(use), path=[site])
    assert done.stdout.decode().strip() == "Split(5.0, 4.0) 4"
    for name in ("Broken", "NoAlgebra", "Quaternion"):
        assert f"skipping the algebra {name} = " in done.stderr.decode()
    assert "of the package split-plugin" in done.stderr.decode()
    assert b"Split  Declared outside" in python("-m", "gentensor", "info", path=[site]).stdout


def test_every_algebra_pickles_into_a_fresh_process():
    named = [getattr(algebras, name) for name in algebras.__all__]
    kinds = [kind for kind in named if isinstance(kind, type) and getattr(kind, "one", None)]
    kinds += [GF(13), GF(2**8), Mod(12), Clifford(1, 1), cayley_dickson(Octonion), Object(Fraction)]
    kinds += [gt.from_table("Split", declared.clifford_table(1)), declared.Matrix2]
    kinds += [Quaternion[GF(7)], Dual[Clifford(2)[gt.float32]]]
    values = [gt.ones(2, kind) + gt.ones(2, kind) for kind in kinds] + [gt.tensor([4, 9], GF(13))]
    code = """
        import pickle, sys
        kinds, values = pickle.load(sys.stdin.buffer)
        pickle.dump((kinds, [(t * t, t[0].item()) for t in values]), sys.stdout.buffer)
    """
    done = python("-c", textwrap.dedent(code), input=pickle.dumps((kinds, values)))
    same, results = pickle.loads(done.stdout)
    assert all(a is b for a, b in zip(same, kinds, strict=True))
    for t, (square, element) in zip(values, results, strict=True):
        assert (square.algebra, square.tolist(), element) == (
            t.algebra,
            (t * t).tolist(),
            t[0].item(),
        )
    assert square.numpy().tolist() == [3, 3]


def test_an_algebra_from_a_notebook_goes_through_cloudpickle():
    send = """
import cloudpickle, sys
from gentensor.algebras import GF

@gt.factory
def Scaled(k):
    class Scaled(Split):
        def __mul__(self, o):
            return Scaled(k * self.re * o.re, 0)
    return Scaled

tensors = gt.tensor([2, 1], Split), gt.tensor([2, 1], Split[GF(3)]), Scaled(5)(1, 0)
sys.stdout.buffer.write(cloudpickle.dumps((Split, *tensors)))
"""
    receive = """
import pickle, sys
from gentensor.testing import check_laws
Split, x, y, z = pickle.load(sys.stdin.buffer)
print((x * x + Split(1, 0)).item(), (y * y).numpy(), len(check_laws(Split).proved), (z * z).re)
"""
    done = python("-c", receive, input=python("-c", SPLIT + send).stdout)
    assert done.stdout.decode().strip() == "Split(6.0, 4.0) [2 1] 13 5"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda *arguments: (main(arguments), "".join(capsys.readouterr()))


def test_check_prints_the_report_the_table_and_the_scheme(command):
    Path("my_split.py").write_text(SPLIT)
    for target in ("my_split:Split", "my_split.py:Split"):
        status, text = command("check", target)
        assert (status, "Split obeys 13 laws" in text, "2 real products" in text) == (0, True, True)
        assert ["im", "im", "re"] in [line.split() for line in text.splitlines()]


def test_the_printed_scheme_computes_the_product(command):
    a, b = Quaternion(*map(Fraction, (1, 2, 3, 4))), Quaternion(*map(Fraction, (5, -6, 7, 8)))
    values = {"a": a, "b": b, "c": type("Result", (), {})}
    for line in command("check", "Quaternion")[1].partition("a * b:\n")[2].splitlines():
        exec(re.sub(r"(\)|\b[\d/]+) (?=[(abp])", r"\1 * ", line.strip()), values)
    assert [getattr(values["c"], name) for name in "wxyz"] == list(gt.fields_of(a * b))


@pytest.mark.parametrize(
    ("target", "status", "words"),
    [
        ("typo.py:Split", 1, "Split breaks"),
        ("GF(7)", 0, "not bilinear"),
        ("Trivector", 0, "action of a product"),
        ("tests.declared:Leaky", 0, "It breaks"),
        ("tests.structured:Jet", 0, "c.terms[4] ="),
        ("tests.structured:Best", 0, "no multiplication table"),
        ("gt.subspace(Quaternion, ['x'])", 0, "check subspace(Quaternion, ['w', 'x']) for"),
        ("nowhere:Split", 2, "No module named 'nowhere'"),
        ("typo.py:Splat", 2, "Splat"),
        ("math:pi", 2, "expected an algebra"),
    ],
)
def test_exit_status(target, status, words, command):
    Path("typo.py").write_text(SPLIT.replace("+ self.im * o.re", "- self.im * o.re"))
    found, text = command("check", target)
    assert (found, words in text) == (status, True)


def test_info(command):
    status, text = command("info")
    assert status == 0
    assert all(word in text for word in ("cpu", "cuda", "emulator", "Clifford", "kernels"))
