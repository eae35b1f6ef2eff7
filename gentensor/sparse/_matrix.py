"""`SparseMatrix`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NoReturn, overload

from gentensor._core import profiling
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Other, Tensor
from gentensor._data import copying, halves, operands, singles
from gentensor._data.creation import as_tensors
from gentensor._data.filling import zeros
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.sparse import _arithmetic
from gentensor.sparse._arithmetic import Entries
from gentensor.sparse._patterns import Pattern

if TYPE_CHECKING:
    import scipy.sparse


@dataclass(eq=False, repr=False)
class SparseMatrix(Generic[Element]):
    """A matrix that stores only some entries. The others are the algebra's zero.

    Make one with `from_coordinates` or `asarray`. `@` takes a dense tensor on either side, which
    gives a dense one, or another sparse matrix. `+` and `-` take either kind, and `*` takes one
    number or element. Sums go in the order of their indices, so results repeat.

    >>> import gentensor as gt
    >>> a = gt.sparse.from_coordinates([0, 1], [1, 0], [2.0, 3.0], (2, 2))
    >>> (a @ [10.0, 1.0]).tolist()
    [2.0, 30.0]
    >>> a @ a + a.T
    SparseMatrix(shape=(2, 2), nnz=4, float64)
    """

    _pattern: Pattern
    values: GenTensor[Element]
    """The stored entries, in the order of `coordinates()`. Gradients and writes reach them."""

    __array_ufunc__ = None

    def __setattr__(self, name: str, value: object) -> None:
        """`a.values *= 2` assigns what it has changed in place, so that much is allowed."""
        if vars(self).get(name, value) is not value:
            raise AttributeError(
                "a sparse matrix keeps its tensor of values; write to it, as in "
                "`a.values[...] = new`, or make another matrix with a.with_values(new)"
            )
        object.__setattr__(self, name, value)

    @property
    def _entries(self) -> Entries:
        return Entries(self._pattern.on(self.values._device), self.values)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._pattern.shape

    @property
    def nnz(self) -> int:
        """The number of stored entries, including any that equal the zero."""
        return len(self.values)

    @property
    def algebra(self) -> Any:
        """The algebra of the elements, with its scalar."""
        return self.values.algebra

    @property
    def device(self) -> str:
        """Where the entries are."""
        return self.values.device

    @property
    def T(self) -> SparseMatrix[Element]:  # noqa: N802
        """The transpose, which shares `values` and so has them in the same order."""
        return SparseMatrix(self._pattern.transposed, self.values)

    def coordinates(self) -> tuple[Tensor, Tensor]:
        """New tensors of the row and the column of each stored entry.

        Entries go by row and then by column, or in a transpose by column and then by row.
        """
        pattern = self._entries.pattern
        return pattern.rows.labels.copy(), pattern.columns.labels.copy()

    def with_values(self, values: GenTensor[Other]) -> SparseMatrix[Other]:
        """A matrix with other entries in the same places. It sorts nothing, and copies nothing.

        Args:
            values: A tensor of shape `(nnz,)`, of any algebra and on any device.

        >>> import gentensor as gt
        >>> a = gt.sparse.asarray([[0.0, 4.0], [9.0, 0.0]])
        >>> a.with_values(gt.sqrt(a.values)).dense().tolist()
        [[0.0, 2.0], [3.0, 0.0]]
        """
        if not isinstance(values, GenTensor):
            values = as_tensors(self.values, values)[1]
        if values.shape != (self.nnz,):
            raise ShapeError(f"the values must have shape ({self.nnz},), got {values.shape}")
        return SparseMatrix(self._pattern, values)

    def astype(self, algebra: AlgebraOf[Other]) -> SparseMatrix[Other]:
        """The stored entries converted as a tensor's are. Absent ones stay absent."""
        return self.with_values(self.values.astype(algebra))

    def to(self, device: str) -> SparseMatrix[Element]:
        """This matrix on "cpu", "cuda", "cuda:1" or "emulator". Gradients come back."""
        return self.with_values(self.values.to(device))

    def dense(self) -> GenTensor[Element]:
        """A tensor of all the entries."""
        pattern, values = self._entries
        result: GenTensor[Element] = zeros(self.shape, self.algebra, device=values._device)
        result[pattern.rows.labels, pattern.columns.labels] = values
        return result

    def to_scipy(self) -> scipy.sparse.csr_array:
        """A copy of the stored entries as SciPy's `csr_array`, with no gradient.

        Each element must be one real or complex number. SciPy takes what is absent for 0.
        """
        import scipy.sparse

        values = halves.widened(self.values.detach()).numpy()
        if values.ndim != 1 or values.dtype.hasobject:
            raise AlgebraError(
                f"SciPy cannot hold elements of {self.values._layout}; give it one field at a "
                "time, as in a.with_values(a.values.field(name)).to_scipy()"
            )
        rows, columns = (t.numpy() for t in self.coordinates())
        return scipy.sparse.csr_array((values, (rows, columns)), self.shape)

    def _beside(self, other: SparseMatrix[Any]) -> tuple[Entries, Entries]:
        copying.device_of([self.values, other.values])
        return self._entries, other._entries

    def _dense(self, other: object) -> Tensor:
        if hasattr(other, "tocoo"):
            raise TypeError("the other operand is SciPy's; convert it with gt.sparse.asarray")
        return as_tensors(self.values, other)[1]

    def _addend(self, other: object) -> Tensor:
        if singles.is_single(other):
            raise TypeError(
                "a sparse matrix adds to another matrix, and not to one number or element. To "
                "change every entry use .dense(), and for the stored ones .with_values"
            )
        return self._dense(other)

    @overload
    def __matmul__(self, other: SparseMatrix[Any]) -> SparseMatrix[Element]: ...  # type: ignore[overload-overlap]
    @overload
    def __matmul__(self, other: object) -> GenTensor[Element]: ...
    def __matmul__(self, other: object) -> object:
        if isinstance(other, SparseMatrix):
            return SparseMatrix(
                *profiling.call("sparse matmul", _arithmetic.times_sparse, *self._beside(other))
            )
        return profiling.call(
            "sparse matmul", _arithmetic.times_dense, self._entries, self._dense(other)
        )

    def __rmatmul__(self, other: object) -> GenTensor[Element]:
        return profiling.call(
            "sparse matmul", _arithmetic.dense_times, self._dense(other), self._entries
        )

    @overload
    def __add__(self, other: SparseMatrix[Any]) -> SparseMatrix[Element]: ...  # type: ignore[overload-overlap]
    @overload
    def __add__(self, other: object) -> GenTensor[Element]: ...
    def __add__(self, other: object) -> object:
        if isinstance(other, SparseMatrix):
            return SparseMatrix(*_arithmetic.plus(*self._beside(other)))
        return self.dense() + self._addend(other)

    def __radd__(self, other: object) -> GenTensor[Element]:
        return self._addend(other) + self.dense()

    def __neg__(self) -> SparseMatrix[Element]:
        return self.with_values(-self.values)

    @overload
    def __sub__(self, other: SparseMatrix[Any]) -> SparseMatrix[Element]: ...  # type: ignore[overload-overlap]
    @overload
    def __sub__(self, other: object) -> GenTensor[Element]: ...
    def __sub__(self, other: object) -> object:
        return (
            self + -other if isinstance(other, SparseMatrix) else self.dense() - self._addend(other)
        )

    def __rsub__(self, other: object) -> GenTensor[Element]:
        return self._addend(other) - self.dense()

    def __mul__(self, factor: object) -> SparseMatrix[Element]:
        return self.with_values(self.values * _as_factor(factor))

    def __rmul__(self, factor: object) -> SparseMatrix[Element]:
        return self.with_values(_as_factor(factor) * self.values)

    def __truediv__(self, divisor: object) -> SparseMatrix[Element]:
        return self.with_values(self.values / _as_factor(divisor))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, SparseMatrix) or operands.is_operand(other):
            raise TypeError("a sparse matrix has no `==` or `!=`; compare its .values or .dense()")
        return NotImplemented

    __hash__ = object.__hash__

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "a sparse matrix is no dense tensor; multiply by it with @, or call .dense()"
        )

    def __repr__(self) -> str:
        place = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"SparseMatrix(shape={self.shape}, nnz={self.nnz}, {self.values._layout}{place})"

    def _contents(self) -> tuple[object, ...]:
        return self._pattern, self.values

    def __reduce__(self) -> tuple[object, ...]:
        is_transposed = self._pattern.is_transposed
        plain = self.T if is_transposed else self
        places = (t.to("cpu") for t in plain.coordinates())
        return SparseMatrix._restored, (*places, self.values, plain.shape, is_transposed)

    @classmethod
    def _restored(
        cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int], transpose: bool
    ) -> SparseMatrix[Any]:
        """Pickles name this, so it must stay."""
        matrix = cls(Pattern.of_sorted(rows, columns, shape), values)
        return matrix.T if transpose else matrix


def _as_factor(other: object) -> Any:
    if isinstance(other, list | tuple) or getattr(other, "shape", ()) != ():
        raise TypeError(
            "`*` and `/` take a sparse matrix and one number or element. The matrix product is @, "
            "and .with_values changes each stored entry"
        )
    return other
