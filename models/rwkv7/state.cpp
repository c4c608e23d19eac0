#include <cmath>

#include "api/runtime_of.hpp"
#include "core/fail.hpp"
#include "core/half_floats.hpp"
#include "hone/rwkv7_model.hpp"
#include "templates/rwkv7/model/kernels/layout.hpp"

namespace hone::rwkv7 {

State::State(const Dispatcher& dispatcher, const ModelSizes& sizes, i64 slots, DType type)
    : dispatcher_(dispatcher),
      sizes_(sizes),
      slots_(slots),
      type_(type),
      memory_(dispatcher, slots * slot_size() * size_of(type)),
      order_(runtime_of(dispatcher).device().make_stream_order()) {
  reset();
}

std::array<i64, 3> State::slot_shape() const {
  return {sizes_.layers, rwkv7_op::kStateRows, sizes_.channels};
}

i64 State::slot_size() const { return sizes_.layers * rwkv7_op::kStateRows * sizes_.channels; }

char* State::start_of(i64 slot) const {
  if (slot < 0 || slot >= slots_)
    reject("there is no slot {}: the state has 0 to {}", slot, slots_ - 1);
  return memory_.data<char>() + slot * slot_size() * size_of(type_);
}

State State::copy() const {
  State made(dispatcher_, sizes_, slots_, type_);
  made.tuned_ = tuned_;
  runtime_of(dispatcher_).device().copy(made.data(), data(), static_cast<i64>(memory_.size()));
  return made;
}

void State::start_from(std::span<const float> values) {
  load(0, values);
  tuned_.emplace(dispatcher_, slot_size() * size_of(type_));
  runtime_of(dispatcher_).device().copy(tuned_->data(), data(), slot_size() * size_of(type_));
  reset();
}

void State::join(Stream stream) const { order_->join(stream); }

bool State::has_been_captured() const { return order_->has_been_captured(); }

void State::reset() {
  dispatcher_.synchronize();
  reset(std::nullopt, nullptr);
  dispatcher_.synchronize();
}

void State::reset(i64 slot) {
  dispatcher_.synchronize();
  reset(slot, nullptr);
  dispatcher_.synchronize();
}

void State::reset(std::optional<i64> slot, Stream stream) {
  Device& device = runtime_of(dispatcher_).device();
  char* const first = start_of(slot.value_or(0));
  const i64 count = slot ? 1 : slots_;
  const i64 bytes = slot_size() * size_of(type_);
  join(stream);
  if (tuned_) {
    for (i64 index = 0; index < count; ++index)
      device.copy_async(first + index * bytes, tuned_->data(), bytes, stream);
  } else {
    device.clear_async(first, count * bytes, stream);
  }
  join(stream);
}

void State::copy_slot(i64 slot, const State& source, i64 source_slot) {
  dispatcher_.synchronize();
  copy_slot(slot, source, source_slot, nullptr);
  dispatcher_.synchronize();
}

void State::copy_slot(i64 slot, const State& source, i64 source_slot, Stream stream) {
  if (source.sizes_ != sizes_ || source.type_ != type_ ||
      source.dispatcher_.device() != dispatcher_.device())
    reject("the source is of another model, type or device. Save its slot and load that instead");
  if (start_of(slot) == source.start_of(source_slot)) return;
  join(stream);
  source.join(stream);
  runtime_of(dispatcher_)
      .device()
      .copy_async(start_of(slot), source.start_of(source_slot), slot_size() * size_of(type_),
                  stream);
  source.join(stream);
  join(stream);
}

std::vector<float> State::save(i64 slot) const {
  Device& device = runtime_of(dispatcher_).device();
  std::vector<float> values(slot_size());
  if (type_ == DType::f32) {
    device.download(values.data(), start_of(slot), 4 * slot_size());
    return values;
  }
  std::vector<std::uint16_t> halves(values.size());
  device.download(halves.data(), start_of(slot), 2 * slot_size());
  std::transform(halves.begin(), halves.end(), values.begin(),
                 type_ == DType::f16 ? widen_f16 : widen_bf16);
  return values;
}

void State::load(i64 slot, std::span<const float> values) {
  Device& device = runtime_of(dispatcher_).device();
  if (std::ssize(values) != slot_size())
    reject("a slot has {} values, and {} were given", slot_size(), values.size());
  if (type_ == DType::f32) return device.upload(start_of(slot), values.data(), 4 * slot_size());
  std::vector<std::uint16_t> halves(values.size());
  const auto narrow = type_ == DType::f16 ? narrow_f16 : narrow_bf16;
  const auto widen = type_ == DType::f16 ? widen_f16 : widen_bf16;
  for (i64 at = 0; at < slot_size(); ++at) {
    halves[at] = narrow(values[at]);
    if (std::isfinite(values[at]) && !std::isfinite(widen(halves[at]))) {
      const i64 row = at / sizes_.channels;
      reject("the value {} at [{}, {}, {}] is beyond the range of {}. Load it into a state of f32",
             values[at], row / rwkv7_op::kStateRows, row % rwkv7_op::kStateRows,
             at % sizes_.channels, to_string(type_));
    }
  }
  device.upload(start_of(slot), halves.data(), 2 * slot_size());
}

}  // namespace hone::rwkv7
