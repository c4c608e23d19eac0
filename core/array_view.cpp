#include "hone/op/array_view.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace hone {

i64 elements_in(const std::vector<i64>& extents) {
  return std::accumulate(extents.begin(), extents.end(), i64{1}, std::multiplies());
}

bool ArrayView::is_contiguous() const {
  if (!strides) return false;
  i64 expected = 1;
  for (std::size_t axis = extents.size(); axis-- > 0; expected *= extents[axis]) {
    if (extents[axis] > 1 && strides->at(axis) != expected) return elements_in(extents) == 0;
  }
  return true;
}

bool ArrayView::may_overlap_itself() const {
  if (!strides || elements_in(extents) == 0) return false;
  std::vector<std::pair<i64, i64>> axes;
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    axes.emplace_back(std::abs(strides->at(axis)), extents[axis]);
  std::ranges::sort(axes);
  i64 reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (extent > 1 && stride <= reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

}  // namespace hone
