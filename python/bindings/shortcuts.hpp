#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <hone/binder.hpp>
#include <hone/dispatcher.hpp>
#include <memory_resource>
#include <string_view>
#include <unordered_map>

#include "tensor_members.hpp"

namespace hone::python {

namespace nb = nanobind;

/// Repeated eager calls on plain tensors. A binding depends only on the options and on how the
/// tensors lie, so once it is known, what is left is to make the outputs and to launch. In Python
/// even that would take longer than the launch. It reaches PyTorch only through Python objects.
class Shortcuts {
 public:
  struct Shortcut {
    Prepared prepared;
    Binding binding;  ///< With no copies.
    std::vector<nb::object> output_makers;
    nb::object make_workspace;  ///< None if it needs none of the caller's.
    nb::object current_stream;  ///< None on the host device.
  };

  struct Hooks {
    std::vector<nb::object> plain_types;  ///< The first is the base of the others.
    std::vector<nb::object> objections;   ///< If any returns true, the call must go the long way.
    nb::object is_grad_enabled;
    nb::object note_written;  ///< Takes a tensor or a list of them.
  };

  void set_hooks(Hooks hooks) {
    members_ = TensorMembers::of(hooks.plain_types.at(0));
    hooks_ = std::move(hooks);
  }
  void clear() {
    known_.clear();
    bytes_ = 0;
  }

  void remember(const Signature& signature, const nb::tuple& arguments, const nb::dict& options,
                Shortcut shortcut) {
    constexpr std::size_t kCapacity = 4096;
    Call call;
    if (!describe(signature, arguments, options, call)) return;
    // A shortcut keeps its plan alive after the dispatcher has forgotten it.
    const std::size_t bytes = shortcut.prepared.footprint_bytes();
    if (known_.size() >= kCapacity || bytes_ + bytes > Prepared::kMostRememberedBytes) clear();
    const auto kept = std::make_shared<Shortcut>(std::move(shortcut));
    if (known_.insert_or_assign(std::string(call.key()), kept).second) bytes_ += bytes;
  }

  /// The outputs, or nothing if there is no shortcut.
  std::optional<nb::list> run(const Signature& signature, const nb::tuple& arguments,
                              const nb::dict& options) const {
    Call call;
    if (known_.empty() || !describe(signature, arguments, options, call)) return std::nullopt;
    const auto found = known_.find(call.key());
    if (found == known_.end()) return std::nullopt;
    const std::shared_ptr<const Shortcut> shortcut = found->second;
    for (const nb::object& objects : hooks_.objections) {
      if (is_true(objects())) return std::nullopt;
    }

    nb::list outputs;
    const std::vector<BoundOperand>& bound = shortcut->binding.operands;
    const std::vector<Operand>& operands = shortcut->prepared.operands();
    auto make_output = shortcut->output_makers.begin();
    for (std::size_t index = 0; index < bound.size(); ++index) {
      Argument& value = call.operands[index];
      if (!bound[index].argument) {
        const nb::object output = (*make_output++)();
        value = Argument::scalar(address_of(output));
        outputs.append(output);
      } else if (operands[index].role != Role::scalar) {
        if ((value.bits() & (operands[index].required_alignment() - 1)) != 0) return std::nullopt;
      } else if (arguments[*bound[index].argument].is_none()) {
        value = bound[index].value;
      }
    }
    launch(*shortcut, call.operands);
    note_written(bound, arguments);
    return outputs;
  }

 private:
  /// It lives on the stack, unless the call has a great many operands.
  struct Call {
    std::array<std::byte, 4096> buffer;
    std::pmr::monotonic_buffer_resource memory{buffer.data(), buffer.size()};
    std::pmr::vector<std::uint64_t> words{&memory};
    std::pmr::vector<Argument> operands{&memory};

    template <class... Integers>
    void add(Integers... integers) {
      (words.push_back(static_cast<std::uint64_t>(integers)), ...);
    }

    void add_text(std::string_view text) {
      add(text.size());
      const std::size_t start = words.size();
      words.resize(start + (text.size() + 7) / 8);
      text.copy(reinterpret_cast<char*>(words.data() + start), text.size());
    }

    std::string_view key() const {
      return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]};
    }
  };

  struct KeyHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name
  };

  static bool is_true(nb::handle value) { return value.ptr() == Py_True; }
  static std::uintptr_t identity(const void* object) {
    return reinterpret_cast<std::uintptr_t>(object);
  }

  /// Only Python's own numbers, since the long way knows what else may stand for one.
  static Given number_of(nb::handle value) {
    if (PyFloat_CheckExact(value.ptr())) return nb::cast<double>(value);
    if (PyLong_CheckExact(value.ptr())) return nb::cast<i64>(value);
    return PyBool_Check(value.ptr()) ? Given(i64{is_true(value) ? 1 : 0}) : Given();
  }

  std::uint64_t address_of(nb::handle tensor) const {
    return nb::cast<std::uint64_t>(members_.data_ptr(tensor));
  }

  void launch(const Shortcut& shortcut, std::span<const Argument> operands) const {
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

  void note_written(const std::vector<BoundOperand>& bound, const nb::tuple& arguments) const {
    const auto first = std::ranges::find_if(bound, &BoundOperand::is_written);
    if (first == bound.end()) return;
    // PyTorch takes a lone tensor more quickly than a list.
    nb::object written = arguments[*first->argument];
    if (std::any_of(first + 1, bound.end(), std::mem_fn(&BoundOperand::is_written))) {
      nb::list all;
      for (const BoundOperand& operand : bound) {
        if (operand.is_written) all.append(arguments[*operand.argument]);
      }
      written = std::move(all);
    }
    hooks_.note_written(written);
  }

  /// False unless every argument is of a kind whose binding can be remembered.
  bool describe(const Signature& signature, const nb::tuple& arguments, const nb::dict& options,
                Call& call) const try {
    call.words.reserve(8 + 12 * (arguments.size() + options.size()));
    call.add(identity(&signature), options.size());
    for (const auto& [name, value] : options) {
      if (!add_option(name, call) || !add_option(value, call)) return false;
    }
    call.operands.resize(signature.operands.size());
    auto argument = arguments.begin();
    for (std::size_t index = 0; index < signature.operands.size(); ++index) {
      const OperandSpec& spec = signature.operands[index];
      if (!signature.takes(spec)) continue;
      if (argument == arguments.end()) return false;
      const nb::handle given = *argument++;
      call.add(given.is_none());
      if (given.is_none()) continue;
      if (!(spec.role == Role::scalar ? add_scalar(signature, spec, given, call, index)
                                      : add_tensor(spec, given, call, index)))
        return false;
    }
    return argument == arguments.end();
  } catch (const std::exception&) {
    return false;  // Such as a sparse tensor, which has no address. The long way says so.
  }

  static bool add_option(nb::handle value, Call& call) {
    if (PyUnicode_CheckExact(value.ptr())) {
      call.add('s');
      call.add_text(nb::cast<std::string_view>(value));
    } else if (PyLong_CheckExact(value.ptr())) {
      call.add('i', nb::cast<i64>(value));
    } else if (PyFloat_CheckExact(value.ptr())) {
      call.add('f', std::bit_cast<std::uint64_t>(nb::cast<double>(value)));
    } else {
      return false;
    }
    return true;
  }

  static bool add_scalar(const Signature& signature, const OperandSpec& spec, nb::handle value,
                         Call& call, std::size_t index) {
    const Given number = number_of(value);
    if (std::holds_alternative<std::monostate>(number)) return false;
    call.operands[index] = bind_scalar(spec.name, spec.type_for({}), spec.is_bool, number);
    // Any other scalar, such as a learning rate, may change from call to call at no cost.
    const auto* expression = std::get_if<Expression>(&spec.value);
    if ((expression != nullptr && !expression->names().empty()) ||
        std::ranges::count(signature.op->fields(), spec.name, &Field::name) > 0)
      call.add(call.operands[index].bits(), number.index());
    return true;
  }

  bool add_tensor(const OperandSpec& spec, nb::handle tensor, Call& call, std::size_t index) const {
    const auto is_its_type = [&](const nb::object& type) { return tensor.type().is(type); };
    if (std::ranges::none_of(hooks_.plain_types, is_its_type)) return false;
    const std::uint64_t address = address_of(tensor);
    if (address == 0 || is_true(members_.is_neg(tensor)) ||
        (is_true(members_.requires_grad(tensor)) && is_true(hooks_.is_grad_enabled())))
      return false;
    // A lazy conjugate has the original's memory. Asking takes time, and only such an operand can
    // be complex.
    if (!spec.library_type.empty() && is_true(members_.is_conj(tensor))) return false;
    call.operands[index] = Argument::scalar(address);
    const bool is_contiguous = is_true(members_.is_contiguous(tensor));
    call.add(address % 16, is_contiguous, identity(members_.dtype(tensor).ptr()),
             is_true(members_.is_cuda(tensor)), nb::cast<int>(members_.get_device(tensor)));
    add_integers(members_.shape(tensor), call);
    if (!is_contiguous) add_integers(members_.stride(tensor), call);
    return true;
  }

  static void add_integers(nb::handle tuple, Call& call) {
    const auto integers = nb::borrow<nb::tuple>(tuple);
    call.add(integers.size());
    for (const nb::handle each : integers) call.add(nb::cast<i64>(each));
  }

  Hooks hooks_;
  std::size_t bytes_ = 0;
  std::unordered_map<std::string, std::shared_ptr<const Shortcut>, KeyHash, std::equal_to<>> known_;
  TensorMembers members_;
};

}  // namespace hone::python
