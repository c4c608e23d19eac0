#include "models/rwkv7/weights.hpp"

#include "api/runtime_of.hpp"
#include "core/fail.hpp"
#include "hone/op/steps.hpp"
#include "templates/rwkv7/model/loading/checkpoint.hpp"
#include "templates/rwkv7/model/loading/headroom.hpp"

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
                       count, "rwkv7/model/loading/place.cuh", "hone::rwkv7_op::rwkv7_place",
                       {{"FROM", type_constant(tensor.type)}, {"TYPE", type_constant(type_)}},
                       {Ref{0} + (placement.offset + row * placement.row_stride) * size_of(type_),
                        Ref{2}, Ref{1}, count, placement.columns, placement.row_stride,
                        placement.column_stride}));
      const std::vector<Operand> operands = {weights_operand(),
                                             {tensor.name, Role::in, tensor.type, {count}},
                                             {"flag", Role::inout, DType::u32, {1}}};
      runtime_.bind(plan, operands)
          ->run({std::array<Argument, 3>{weights_.data(), source, is_spoilt_.data()}}, nullptr);
    }
    if (is_spoilt())
      reject("{} has a value that is NaN, or beyond the range of {}{}", tensor.name,
             to_string(type_), type_ == DType::f16 ? ". bf16 holds larger ones" : "");
  }

  /// Sets the exponents that keep the activations within fp16's range.
  void make_headroom(const rwkv7_op::WeightLayout& layout, const std::string& last_norm) {
    using rwkv7_op::kF16Headroom;
    Plan plan = rwkv7_op::headroom_plan(layout, type_, Ref{0}, kF16Headroom);
    plan.add("", rwkv7_op::last_norm_excess_step(layout, type_, Ref{0}, Ref{1}, kF16Headroom));
    runtime_.bind(plan, {weights_operand(), {"flag", Role::inout, DType::u32, {1}}})
        ->run({std::array<Argument, 2>{weights_.data(), is_spoilt_.data()}}, nullptr);
    if (is_spoilt())
      reject(
          "{} and its bias are so large that the norm's output could pass the range of f16. Use "
          "bf16",
          last_norm);
  }

 private:
  Operand weights_operand() const {
    return {"weights", Role::inout, DType::u8, {static_cast<i64>(weights_.size())}};
  }

  bool is_spoilt() const {
    int flag = 0;
    is_spoilt_.download(&flag, sizeof flag);
    return flag != 0;
  }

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
  const rwkv7_op::Checkpoint checkpoint(tensors);
  const std::vector<rwkv7_op::PlacedTensor> placed = checkpoint.placed(layout);
  Buffer weights(dispatcher, layout.size() * size_of(type));
  Loader loader(dispatcher, weights, type);
  for (const auto& [tensor, placement] : placed) loader.place(tensor, placement);
  if (type == DType::f16) loader.make_headroom(layout, checkpoint.own_name("ln_out.weight"));
  return weights;
}

}  // namespace hone::rwkv7
