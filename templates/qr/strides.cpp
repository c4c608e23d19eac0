#include "templates/qr/strides.hpp"

#include "templates/qr/base_op.hpp"

namespace hone::qr_op {

bool infer_strides(const ArrayView& matrices, Config& fields) {
  if (!matrices.strides) return false;
  if (matrices.is_contiguous()) return true;
  const std::vector<i64>& extents = matrices.extents;
  const std::vector<i64>& strides = *matrices.strides;
  const std::size_t rows = extents.size() - 2;
  const std::size_t columns = rows + 1;
  const bool column_major = extents[columns] > 1 && strides[columns] != 1;
  const std::size_t outer = column_major ? columns : rows;
  const std::size_t inner = column_major ? rows : columns;
  const i64 leading = extents[outer] > 1 ? strides[outer] : extents[inner];
  if ((extents[inner] > 1 && strides[inner] != 1) || leading < extents[inner] ||
      leading > kMaxCount)
    return false;

  const i64 dense = extents[outer] * leading;
  i64 stride = dense;
  i64 batch = 1;
  for (std::size_t axis = rows; axis-- > 0; batch *= extents[axis]) {
    if (extents[axis] == 1) continue;
    if (batch == 1) stride = strides[axis];
    if (strides[axis] != batch * stride) return false;
  }
  if (stride < dense - leading + extents[inner]) return false;
  // A shape with no gaps has one name in the cache.
  fields["layout"] = column_major ? "column_major" : "row_major";
  fields["leading"] = leading == extents[inner] ? 0 : leading;
  fields["stride"] = stride == dense ? 0 : stride;
  return true;
}

}  // namespace hone::qr_op
