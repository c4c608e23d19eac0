#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <hone/hone.hpp>
#include <map>
#include <optional>
#include <vector>

namespace hone::python {

namespace nb = nanobind;

/// Repeated eager calls on plain tensors. A call's checks depend only on its tensors' shapes, types
/// and devices, so once those have passed, what is left is to make the outputs and to launch. In
/// Python even that would take longer than the launch. It reaches PyTorch only through Python
/// objects.
class Shortcuts {
 public:
  /// For an op whose operands are its outputs, then the tensors in the order given, then scalars.
  struct Shortcut {
    Prepared prepared;
    std::vector<nb::object> output_makers;
    nb::object make_workspace;  ///< None if it needs none of the caller's.
    nb::object current_stream;  ///< None on the host device.
    std::vector<std::size_t> written;
    std::vector<std::uint64_t> scalars;
  };

  struct Hooks {
    std::vector<nb::object> plain_types;
    std::vector<nb::object> objections;  ///< If any returns true, the call must go the long way.
    nb::object is_grad_enabled;
    nb::object note_written;
  };

  void set_hooks(Hooks hooks) { hooks_ = std::move(hooks); }
  void clear() { known_.clear(); }

  /// `op` is compared by identity, and must live for ever.
  void remember(nb::handle op, nb::handle hint, const nb::tuple& tensors, Shortcut shortcut) {
    constexpr std::size_t kCapacity = 4096;
    if (known_.size() >= kCapacity) known_.clear();
    Words addresses;
    if (const auto key = describe(op, hint, tensors, addresses))
      known_[*key] = std::make_shared<Shortcut>(std::move(shortcut));
  }

  /// The outputs, or None if there is no shortcut.
  nb::object run(nb::handle op, nb::handle hint, const nb::tuple& tensors) const {
    Words addresses;
    const std::optional<Words> key =
        known_.empty() ? std::nullopt : describe(op, hint, tensors, addresses);
    const auto found = key ? known_.find(*key) : known_.end();
    if (found == known_.end()) return nb::none();
    const std::shared_ptr<const Shortcut> shortcut = found->second;
    for (const nb::object& objects : hooks_.objections) {
      if (is_true(objects())) return nb::none();
    }

    nb::list outputs;
    std::vector<Argument> operands;
    operands.reserve(shortcut->output_makers.size() + addresses.size() + shortcut->scalars.size());
    for (const nb::object& make : shortcut->output_makers) {
      const nb::object output = make();
      operands.push_back(Argument::scalar(address_of(output)));
      outputs.append(output);
    }
    for (const std::uint64_t address : addresses) operands.push_back(Argument::scalar(address));
    for (const std::uint64_t bits : shortcut->scalars) operands.push_back(Argument::scalar(bits));
    launch(*shortcut, operands);
    for (const std::size_t index : shortcut->written) hooks_.note_written(tensors[index]);
    return outputs;
  }

 private:
  using Words = std::vector<std::uint64_t>;

  static bool is_true(nb::handle value) { return value.ptr() == Py_True; }
  static std::uint64_t identity(nb::handle object) {
    return reinterpret_cast<std::uintptr_t>(object.ptr());
  }
  static nb::object interned(const char* name) {
    return nb::steal(PyUnicode_InternFromString(name));
  }

  std::uint64_t address_of(nb::handle tensor) const {
    return nb::cast<std::uint64_t>(tensor.attr(data_ptr_)());
  }

  void launch(const Shortcut& shortcut, const std::vector<Argument>& operands) const {
    constexpr std::uint64_t kWorkspaceAlignment = 256;
    RunOptions options;
    const nb::object workspace =
        shortcut.make_workspace.is_none() ? nb::none() : shortcut.make_workspace();
    if (!workspace.is_none()) {
      options.workspace = reinterpret_cast<void*>(
          (address_of(workspace) + kWorkspaceAlignment - 1) & -kWorkspaceAlignment);
      options.workspace_bytes = shortcut.prepared.workspace_bytes();
    }
    if (!shortcut.current_stream.is_none())
      options.stream =
          reinterpret_cast<Stream>(nb::cast<std::uintptr_t>(shortcut.current_stream()));
    const nb::gil_scoped_release released;
    shortcut.prepared.run(operands, options);
  }

  /// The key of a call. Nothing unless every tensor can be used just as it is.
  std::optional<Words> describe(nb::handle op, nb::handle hint, const nb::tuple& tensors,
                                Words& addresses) const try {
    if (!PyFloat_CheckExact(hint.ptr())) return std::nullopt;
    Words key;
    key.reserve(2 + 7 * tensors.size());
    key.insert(key.end(), {identity(op), Argument::scalar(PyFloat_AsDouble(hint.ptr())).bits()});
    addresses.reserve(tensors.size());
    for (const nb::handle tensor : tensors) {
      if (tensor.is_none()) {
        key.push_back(addresses.emplace_back(0));
        continue;
      }
      const auto is_its_type = [&](const nb::object& type) { return tensor.type().is(type); };
      if (std::none_of(hooks_.plain_types.begin(), hooks_.plain_types.end(), is_its_type))
        return std::nullopt;
      const std::uint64_t address = addresses.emplace_back(address_of(tensor));
      if (address == 0 || address % 16 != 0 || !is_true(tensor.attr(is_contiguous_)()) ||
          is_true(tensor.attr(is_neg_)()))
        return std::nullopt;
      if (is_true(nb::getattr(tensor, requires_grad_)) && is_true(hooks_.is_grad_enabled()))
        return std::nullopt;
      const auto shape = nb::borrow<nb::tuple>(nb::getattr(tensor, shape_));
      key.insert(
          key.end(),
          {identity(nb::getattr(tensor, dtype_)), identity(nb::getattr(tensor, is_cuda_)),
           static_cast<std::uint64_t>(nb::cast<int>(tensor.attr(get_device_)())), shape.size()});
      for (const nb::handle extent : shape) key.push_back(nb::cast<std::uint64_t>(extent));
    }
    return key;
  } catch (const std::exception&) {
    return std::nullopt;  // Such as a sparse tensor, which has no address. The long way says so.
  }

  Hooks hooks_;
  std::map<Words, std::shared_ptr<const Shortcut>> known_;
  nb::object data_ptr_ = interned("data_ptr");
  nb::object dtype_ = interned("dtype");
  nb::object get_device_ = interned("get_device");
  nb::object is_contiguous_ = interned("is_contiguous");
  nb::object is_cuda_ = interned("is_cuda");
  nb::object is_neg_ = interned("is_neg");
  nb::object requires_grad_ = interned("requires_grad");
  nb::object shape_ = interned("shape");
};

}  // namespace hone::python
