"""The built-in algebras. Each is declared just as a user's would be."""

if __name__ != "gentensor.algebras":
    raise ImportError("import gentensor.algebras: a bare `import algebras` duplicates its classes")

from gentensor.algebras.complex import Complex
from gentensor.algebras.double_word import DoubleDouble, DoubleFloat
from gentensor.algebras.dual import Dual
from gentensor.algebras.max_plus import MaxPlus
from gentensor.algebras.quaternion import Quaternion
from gentensor.algebras.real import Real
from gentensor.algebras.trivector import Trivector, cross

__all__ = [
    "Complex",
    "DoubleDouble",
    "DoubleFloat",
    "Dual",
    "MaxPlus",
    "Quaternion",
    "Real",
    "Trivector",
    "cross",
]
