// hone's ops as targets of XLA's foreign function interface. hone/_jax/ffi.py writes the calls.
//
// A call's attributes hold no address or handle, so it also runs from XLA's persistent cache and
// from an exported program.

#include <xla/ffi/api/ffi.h>

#include <cfenv>
#include <hone/binder.hpp>
#include <hone/catalog.hpp>
#include <hone/error.hpp>
#include <hone/op/op.hpp>
#include <sstream>
#include <utility>

#include "dispatchers.hpp"

namespace hone::python {
namespace {

namespace ffi = xla::ffi;

[[noreturn]] void refuse(const std::string& cause) {
  throw Error(ErrorKind::invalid_argument,
              "this program does not fit this release of hone. Trace it again: " + cause);
}

template <class T>
T value_of(ffi::ErrorOr<T> decoded) {
  if (decoded.has_error()) refuse(decoded.error().message());
  return *decoded;
}

/// XLA's dictionaries cannot be walked, so the key "*" lists the others.
Config config_of(const ffi::Dictionary& dictionary) {
  Config config;
  std::istringstream names{std::string(value_of(dictionary.get<std::string_view>("*")))};
  for (std::string name; names >> name;) {
    if (const auto integer = dictionary.get<i64>(name); integer.has_value())
      config[name] = *integer;
    else if (const auto real = dictionary.get<double>(name); real.has_value())
      config[name] = *real;
    else
      config[name] = std::string(value_of(dictionary.get<std::string_view>(name)));
  }
  return config;
}

class Call {
 public:
  Call(DeviceId device, ffi::RemainingArgs arguments, ffi::RemainingRets results,
       const ffi::Dictionary& attributes)
      : arguments_(arguments),
        results_(results),
        attributes_(attributes),
        entry_(Dispatchers::get().find(device, text("cache"))),
        prepared_(prepare()) {}

  std::size_t workspace_bytes() const { return prepared_.workspace_bytes(); }

  void run(const RunOptions& options) const {
    // For each operand: its buffer, counting the arguments and then the results, or else its bits.
    const auto places = value_of(attributes_.get<ffi::Span<const i64>>("places"));
    const auto words = value_of(attributes_.get<ffi::Span<const std::uint64_t>>("words"));
    const std::vector<Operand>& operands = prepared_.operands();
    if (places.size() != operands.size() || words.size() != operands.size())
      refuse("the op has other operands");
    std::vector<Argument> bound;
    bound.reserve(operands.size());
    for (std::size_t index = 0; index < operands.size(); ++index) {
      bound.push_back(places[index] < 0 ? Argument::scalar(words[index])
                                        : bind(operands[index], buffer(places[index])));
    }
    prepared_.run(bound, options);
  }

 private:
  std::string_view text(std::string_view name) const {
    return value_of(attributes_.get<std::string_view>(name));
  }

  Prepared prepare() const {
    const Op& op = find_edition(text("op"), text("edition"));
    const Config fields = config_of(value_of(attributes_.get<ffi::Dictionary>("fields")));
    if (!attributes_.contains("pinned")) return entry_.dispatcher().prepare(op, shape_of(fields));
    return entry_.pinned(op, fields,
                         config_of(value_of(attributes_.get<ffi::Dictionary>("pinned"))));
  }

  ffi::AnyBuffer buffer(std::size_t place) const {
    if (place < arguments_.size()) return value_of(arguments_.get<ffi::AnyBuffer>(place));
    return *value_of(results_.get<ffi::AnyBuffer>(place - arguments_.size()));
  }

  Argument bind(const Operand& operand, const ffi::AnyBuffer& buffer) const {
    if (operand.role == Role::scalar)
      return bind_scalar(operand.name, operand.type, operand.is_bool, number_in(buffer));
    if (std::cmp_less(buffer.size_bytes(), operand.bytes())) refuse(operand.name + " is too small");
    return buffer.untyped_data();
  }

  /// A kernel takes a scalar by value, and a traced one exists only on the device.
  Given number_in(const ffi::AnyBuffer& buffer) const {
    const auto read = [&]<class T>(T number) {
      entry_.dispatcher().download(&number, buffer.untyped_data(), sizeof number);
      return number;
    };
    switch (buffer.element_type()) {
      case ffi::S32: return i64{read(std::int32_t{})};
      case ffi::U32: return i64{read(std::uint32_t{})};
      case ffi::S64: return read(i64{});
      case ffi::U64: return read(std::uint64_t{});
      case ffi::F32: return double{read(float{})};
      case ffi::F64: return read(double{});
      default: refuse("a scalar must have 32 or 64 bits");
    }
  }

  ffi::RemainingArgs arguments_;
  ffi::RemainingRets results_;
  ffi::Dictionary attributes_;
  Dispatchers::Entry& entry_;
  Prepared prepared_;
};

/// XLA's threads flush denormals to zero. The host device must not, nor a thread that it starts.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&callers_); }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;

 private:
  std::fenv_t callers_{};
};

/// No exception may cross into XLA.
template <class Work>
ffi::Error reported(Work work) {
  const DefaultFloatingPoint floating_point;
  try {
    work();
    return ffi::Error::Success();
  } catch (const Error& error) {
    return {error.kind() == ErrorKind::invalid_argument ? ffi::ErrorCode::kInvalidArgument
            : error.kind() == ErrorKind::out_of_memory  ? ffi::ErrorCode::kResourceExhausted
                                                        : ffi::ErrorCode::kInternal,
            error.what()};
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

ffi::Error run_on_cpu(ffi::RemainingArgs arguments, ffi::RemainingRets results,
                      ffi::Dictionary attributes) {
  return reported([&] { Call(DeviceId::host(), arguments, results, attributes).run({}); });
}

/// XLA takes it back on return, and reuses it only in the order of its stream.
void* borrow_workspace(ffi::ScratchAllocator& scratch, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  // XLA promises no alignment past 16 bytes.
  std::size_t padded = bytes + Plan::kWorkspaceAlignment;
  void* memory = scratch.Allocate(padded).value_or(nullptr);
  if (memory == nullptr) {
    throw Error(ErrorKind::out_of_memory,
                "XLA has no room for hone's workspace of " + std::to_string(bytes) + " bytes");
  }
  return std::align(Plan::kWorkspaceAlignment, bytes, memory, padded);
}

ffi::Error run_on_gpu(Stream stream, std::int32_t gpu, ffi::ScratchAllocator scratch,
                      ffi::RemainingArgs arguments, ffi::RemainingRets results,
                      ffi::Dictionary attributes) {
  return reported([&] {
    const Call call(DeviceId::cuda(gpu), arguments, results, attributes);
    call.run({stream, borrow_workspace(scratch, call.workspace_bytes()), call.workspace_bytes()});
  });
}

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(hone_xla_cpu, run_on_cpu,
                              ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs());

XLA_FFI_DEFINE_HANDLER_SYMBOL(hone_xla_cuda, run_on_gpu,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<Stream>>()
                                  .Ctx<ffi::DeviceOrdinal>()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attrs());

extern "C" void hone_xla_refresh() { Dispatchers::get().refresh(); }
#pragma GCC visibility pop

}  // namespace hone::python
