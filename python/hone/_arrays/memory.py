"""Where an array's elements lie, whichever library it is from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hone._dtypes import bytes_of


class Memory(NamedTuple):
    address: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int] | None
    """In elements. None if the elements cannot be read as they lie."""
    is_writable: bool = True

    def is_contiguous(self) -> bool:
        if self.strides is None:
            return False
        expected = 1
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent > 1 and stride != expected:
                return math.prod(self.shape) == 0
            expected *= extent
        return True

    def may_overlap_itself(self) -> bool:
        if self.strides is None or math.prod(self.shape) == 0:
            return False
        reach = 0
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride <= reach:
                return True
            reach += stride * (extent - 1)
        return False


class MatrixLayout(NamedTuple):
    """Of a batch of matrices. A 0 stands for no gaps."""

    column_major: bool = False
    leading: int = 0
    stride: int = 0

    @staticmethod
    def of(memory: Memory) -> "MatrixLayout | None":
        """None unless the matrices are evenly spaced and each has a unit stride."""
        if memory.strides is None or memory.address % bytes_of(memory.dtype):
            return None
        if memory.is_contiguous():
            return MatrixLayout()
        *batch, rows, columns = zip(memory.shape, memory.strides, strict=True)
        column_major = columns[0] > 1 and columns[1] != 1
        (lines, leading), (inner, step) = (columns, rows) if column_major else (rows, columns)
        leading = leading if lines > 1 else inner
        if (inner > 1 and step != 1) or not inner <= leading <= 1 << 30:
            return None

        batch = [(extent, stride) for extent, stride in reversed(batch) if extent > 1]
        expected = stride = batch[0][1] if batch else lines * leading
        for extent, given in batch:
            if given != expected:
                return None
            expected *= extent
        if stride < (lines - 1) * leading + inner:
            return None
        return MatrixLayout(
            column_major,
            0 if leading == inner else leading,
            0 if stride == lines * leading else stride,
        )
