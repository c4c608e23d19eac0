#include "models/rwkv7/tuned_state.hpp"

#include <cmath>
#include <cstring>
#include <map>

#include "api/runtime_of.hpp"
#include "core/fail.hpp"
#include "core/half_floats.hpp"
#include "core/text.hpp"
#include "templates/rwkv7/model/kernels/layout.hpp"
#include "templates/rwkv7/model/loading/naming.hpp"

namespace hone::rwkv7 {
namespace {

using rwkv7_op::kHead;

/// safetensors does not align its tensors.
template <class T>
T unaligned(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

float float_at(const char* address, DType type) {
  if (type == DType::f16) return widen_f16(unaligned<std::uint16_t>(address));
  if (type == DType::bf16) return widen_bf16(unaligned<std::uint16_t>(address));
  if (type == DType::f32) return unaligned<float>(address);
  return static_cast<float>(unaligned<double>(address));
}

void check_time_state(const NamedTensor& tensor, i64 channels) {
  const std::vector<i64> wanted = {channels / kHead, kHead, kHead};
  if (tensor.extents != wanted)
    reject("the tuned state's {} has the shape {}, and this model needs {}", tensor.name,
           tensor.extents, wanted);
  if (!is_floating(tensor.type))
    reject("the tuned state's {} must be floating, but is {}", tensor.name, to_string(tensor.type));
}

void read_heads(std::span<float> heads, const Dispatcher& dispatcher, const NamedTensor& tensor,
                TunedLayout layout) {
  const i64 count = std::ssize(heads);
  const i64 width = size_of(tensor.type);
  const char* bytes = static_cast<const char*>(tensor.data);
  std::vector<char> downloaded;
  if (tensor.is_on_device) {
    downloaded.resize(count * width);
    runtime_of(dispatcher).device().download(downloaded.data(), bytes, count * width);
    bytes = downloaded.data();
  }
  for (i64 at = 0; at < count; ++at) {
    const i64 transposed = at - at % (kHead * kHead) + at % kHead * kHead + at / kHead % kHead;
    heads[at] =
        float_at(bytes + (layout == TunedLayout::ai00 ? transposed : at) * width, tensor.type);
    if (!std::isfinite(heads[at]))
      reject("the tuned state's {} has a value that is NaN, or beyond the range of f32",
             tensor.name);
  }
}

}  // namespace

std::vector<float> tuned_slot(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors,
                              const ModelSizes& sizes, TunedLayout layout) {
  std::map<std::string, const NamedTensor*> unread;
  for (const NamedTensor& tensor : tensors) {
    if (!rwkv7_op::is_tuned_state(tensor))
      reject("a tuned state has only tensors named blocks.I.att.time_state, but this has {}",
             quote(tensor.name));
    if (!unread.emplace(tensor.name, &tensor).second)
      reject("the tuned state has two tensors named {}", quote(tensor.name));
  }
  const i64 layer_size = rwkv7_op::kStateRows * sizes.channels;
  const i64 heads_size = kHead * sizes.channels;
  std::vector<float> slot(sizes.layers * layer_size);
  for (i64 layer = 0; layer < sizes.layers; ++layer) {
    const std::string name = fmt::format("blocks.{}.att.time_state", layer);
    const auto found = unread.extract(name);
    if (found.empty())
      reject("the tuned state has no tensor {}, which a model of {} layers needs", name,
             sizes.layers);
    check_time_state(*found.mapped(), sizes.channels);
    read_heads(std::span(slot).subspan(layer * layer_size, layer_size).last(heads_size), dispatcher,
               *found.mapped(), layout);
  }
  if (!unread.empty())
    reject("the tuned state has a tensor {}, which is no part of a model of {} layers",
           quote(unread.begin()->first), sizes.layers);
  return slot;
}

TunedLayout tuned_layout_of(const std::filesystem::path& file) {
  if (file.extension() == ".st" || file.extension() == ".state") return TunedLayout::ai00;
  reject(
      "nothing shows which way round the tuned state in {} is. Give its layout: blinkdl if it "
      "holds a .pth file's tensors as they were, or ai00 if Ai00's converter wrote it",
      file.string());
}

}  // namespace hone::rwkv7
