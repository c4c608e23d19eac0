#include "api/rwkv7_weights.hpp"

#include "api/runtime_of.hpp"
#include "core/fail.hpp"
#include "hone/op/steps.hpp"
#include "templates/rwkv7/model/weights.hpp"

namespace hone::rwkv7 {
namespace {

/// Converts tensors on the device, which is many times quicker. Those in the CPU's memory get there
/// a piece at a time.
class Loader {
 public:
  Loader(const Dispatcher& dispatcher, const Buffer& weights, DType type)
      : runtime_(runtime_of(dispatcher)),
        weights_(weights),
        type_(type),
        staging_(dispatcher, kStagingBytes),
        is_spoilt_(dispatcher, sizeof(int)) {
    runtime_.device().clear(is_spoilt_.data(), sizeof(int));
    runtime_.device().clear(weights.data(), static_cast<i64>(weights.size()));
  }

  void place(const NamedTensor& tensor, const rwkv7_op::Placement& placement) {
    const i64 row_bytes = placement.columns * size_of(tensor.type);
    const i64 at_once = tensor.is_on_device ? placement.rows : kStagingBytes / row_bytes;
    for (i64 row = 0; row < placement.rows; row += at_once) {
      const i64 count = std::min(at_once, placement.rows - row) * placement.columns;
      const void* source = static_cast<const char*>(tensor.data) + row * row_bytes;
      if (!tensor.is_on_device) {
        staging_.upload(source, count * size_of(tensor.type));
        source = staging_.data();
      }
      Plan plan;
      plan.add("", launch_over(
                       count, "rwkv7/model/place.cuh", "hone::rwkv7_op::rwkv7_place",
                       {{"FROM", type_constant(tensor.type)}, {"TYPE", type_constant(type_)}},
                       {Ref{0} + (placement.offset + row * placement.row_stride) * size_of(type_),
                        Ref{2}, Ref{1}, count, placement.columns, placement.row_stride,
                        placement.column_stride}));
      const std::vector<Operand> operands = {
          {"weights", Role::inout, DType::u8, {static_cast<i64>(weights_.size())}},
          {tensor.name, Role::in, tensor.type, {count}},
          {"flag", Role::inout, DType::u32, {1}}};
      runtime_.bind(plan, operands)
          ->run({std::array<Argument, 3>{weights_.data(), source, is_spoilt_.data()}}, nullptr);
    }
    int is_spoilt = 0;
    is_spoilt_.download(&is_spoilt, sizeof is_spoilt);
    if (is_spoilt != 0)
      reject("{} has a value that is NaN, or beyond the range of {}", tensor.name,
             to_string(type_));
  }

 private:
  static constexpr i64 kStagingBytes = 16 << 20;

  Runtime& runtime_;
  const Buffer& weights_;
  DType type_;
  Buffer staging_;
  Buffer is_spoilt_;
};

}  // namespace

Buffer load_weights(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors,
                    const ModelSizes& sizes, DType type) {
  const rwkv7_op::WeightLayout layout(sizes);
  const std::vector<rwkv7_op::Placement> placements = layout.placements();
  const std::vector<const NamedTensor*> matched = rwkv7_op::match_tensors(placements, tensors);
  Buffer weights(dispatcher, layout.size() * size_of(type));
  Loader loader(dispatcher, weights, type);
  for (std::size_t index = 0; index < placements.size(); ++index)
    loader.place(*matched[index], placements[index]);
  return weights;
}

}  // namespace hone::rwkv7
