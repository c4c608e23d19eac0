// hone._core: the public C++ API, with addresses as integers. It knows no array library, and no
// op by name.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <hone/buffer.hpp>
#include <hone/tune.hpp>
#include <hone/tune_range.hpp>

#include "binder.hpp"
#include "shortcuts.hpp"

namespace hone {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;
using Address = std::uintptr_t;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void* pointer(Address address) { return reinterpret_cast<void*>(address); }

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyObject* type = PyExc_RuntimeError;
    if (error.kind() == ErrorKind::invalid_argument) type = PyExc_ValueError;
    if (error.kind() == ErrorKind::out_of_memory) type = PyExc_MemoryError;
    if (dynamic_cast<const TypeError*>(&error) != nullptr) type = PyExc_TypeError;
    // A compiler's log need not be UTF-8.
    const std::string_view text = error.what();
    const auto message = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
    PyErr_SetObject(type, message.ptr());
  }
}

Prepared prepare(const Dispatcher& dispatcher, const Op& op, const Config& fields,
                 const std::optional<Config>& config) {
  return config ? dispatcher.prepare(op, shape_of(fields), *config)
                : dispatcher.prepare(op, shape_of(fields));
}

void run(const Prepared& prepared, const std::vector<Address>& addresses, Address stream,
         Address workspace) {
  std::vector<Argument> operands;
  operands.reserve(addresses.size());
  for (const Address address : addresses) operands.emplace_back(pointer(address));
  prepared.run(operands, {pointer(stream), pointer(workspace), prepared.workspace_bytes()});
}

using NamedBytes = std::map<std::string, nb::bytes>;

std::map<std::string, std::string_view> views_of(const NamedBytes& all) {
  std::map<std::string, std::string_view> views;
  for (const auto& [name, bytes] : all) views[name] = {bytes.c_str(), bytes.size()};
  return views;
}

/// Runs with the GIL released, taking it only to look for signals and to report progress.
template <class Result>
Result tune_from_python(Result (*tuning)(const Op&, Shape, const TuneOptions&), const Op& op,
                        const Config& fields, TuneOptions options, const nb::callable& report) {
  std::exception_ptr raised;
  options.progress = [&](const TuneProgress& progress) {
    const nb::gil_scoped_acquire gil;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      report(progress.fraction, progress.stage, progress.trials, progress.best_us);
    } catch (const nb::python_error&) {
      raised = std::current_exception();
    }
    return raised == nullptr;
  };
  try {
    const nb::gil_scoped_release released;
    return tuning(op, shape_of(fields), options);
  } catch (const Error&) {
    if (raised) std::rethrow_exception(raised);
    throw;
  }
}

void bind_ops(nb::module_& module) {
  nb::class_<Op>(module, "Op")
      .def_prop_ro("name", &Op::name)
      .def_prop_ro("key", &Op::key)
      .def_prop_ro("edition", &Op::edition)
      .def_prop_ro("manifest", &Op::manifest)
      .def_prop_ro("warnings", &Op::warnings)
      .def_prop_ro("fields", &Op::fields)
      .def_prop_ro("signatures", &Op::signatures);

  module.def("writable_cache", [](const std::string& given) {
    return std::optional<std::string>(writable_cache(given));
  });
  module.def("find_op", find_op, nb::rv_policy::reference);
  module.def("find_edition", find_edition, nb::rv_policy::reference);
  module.def(
      "load_manifest", [](const std::string& path) -> const Op& { return load_manifest(path); },
      nb::rv_policy::reference);
}

void bind_dispatch(nb::module_& module) {
  nb::class_<Prepared>(module, "Prepared")
      .def_prop_ro("config", [](const Prepared& self) { return self.choice().config; })
      .def_prop_ro("origin", [](const Prepared& self) { return to_string(self.choice().origin); })
      .def_prop_ro("tuned_shape", [](const Prepared& self) { return self.choice().tuned_shape; })
      .def_prop_ro("source", [](const Prepared& self) { return self.choice().source; })
      .def_prop_ro("workspace_bytes", &Prepared::workspace_bytes)
      .def_prop_ro("footprint_bytes", &Prepared::footprint_bytes)
      .def("run", run, WithoutGil());
  module.attr("MOST_REMEMBERED_BYTES") = Prepared::kMostRememberedBytes;

  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(
          "__init__",
          [](Dispatcher* self, std::string_view device, const std::string& cache) {
            new (self) Dispatcher({DeviceId::parse(device), cache});
          },
          WithoutGil())
      .def_prop_ro("device", [](const Dispatcher& self) { return to_string(self.device()); })
      .def("prepare", prepare, "op"_a, "shape"_a, "config"_a.none(), WithoutGil())
      .def("refresh", &Dispatcher::refresh, WithoutGil())
      .def("synchronize", &Dispatcher::synchronize, WithoutGil());
}

void bind_shortcuts(nb::module_& module) {
  using python::Shortcuts;
  using Objects = std::vector<nb::object>;
  nb::class_<Shortcuts>(module, "Shortcuts")
      .def(nb::init<>())
      .def("set_hooks",
           [](Shortcuts& self, Objects types, Objects objections, nb::object is_grad_enabled,
              nb::object note_written) {
             self.set_hooks({std::move(types), std::move(objections), std::move(is_grad_enabled),
                             std::move(note_written)});
           })
      .def(
          "remember",
          [](Shortcuts& self, const Signature& signature, const nb::tuple& arguments,
             const nb::dict& options, const Prepared& prepared, const Binding& binding,
             Objects makers, nb::object workspace, nb::object stream) {
            self.remember(
                signature, arguments, options,
                {prepared, binding, std::move(makers), std::move(workspace), std::move(stream)});
          },
          "signature"_a, "arguments"_a, "options"_a, "prepared"_a, "binding"_a, "makers"_a,
          "workspace"_a.none(), "stream"_a.none())
      .def("clear", &Shortcuts::clear)
      .def("run", &Shortcuts::run);
}

void bind_tuning(nb::module_& module) {
  nb::class_<Trial>(module, "Trial")
      .def_ro("config", &Trial::config)
      .def_prop_ro("status", [](const Trial& self) { return to_string(self.status); })
      .def_ro("time_us", &Trial::time_us)
      .def_ro("error", &Trial::error)
      .def_prop_ro("message", [](const Trial& self) {
        return nb::bytes(self.message.data(), self.message.size());
      });

  nb::class_<TuneResult>(module, "TuneResult")
      .def_ro("op", &TuneResult::op)
      .def_ro("device", &TuneResult::device)
      .def_ro("shape", &TuneResult::shape)
      .def_ro("config", &TuneResult::config)
      .def_ro("time_us", &TuneResult::time_us)
      .def_ro("default_time_us", &TuneResult::default_time_us)
      .def_ro("earlier_time_us", &TuneResult::earlier_time_us)
      .def_ro("trials", &TuneResult::trials)
      .def_ro("warning", &TuneResult::warning);

  module.def(
      "tune",
      [](const Op& op, const Config& shape, std::string_view device, const std::string& cache,
         double budget, std::optional<int> evaluations, double timeout, const nb::callable& report,
         const NamedBytes& arrays, const Config& scalars, const NamedBytes& expected) {
        TuneOptions options{DeviceId::parse(device), cache, Seconds(budget), evaluations,
                            Seconds(timeout)};
        options.data = {views_of(arrays), scalars, views_of(expected)};
        return tune_from_python<TuneResult>(tune, op, shape, std::move(options), report);
      },
      "op"_a, "shape"_a, "device"_a, "cache"_a, "budget"_a, "evaluations"_a.none(), "timeout"_a,
      "report"_a, "arrays"_a, "scalars"_a, "expected"_a);
}

void bind_range_tuning(nb::module_& module) {
  nb::class_<RangeSample>(module, "RangeSample")
      .def_ro("sizes", &RangeSample::sizes)
      .def_ro("times_us", &RangeSample::times_us);

  nb::class_<RangeResult>(module, "RangeResult")
      .def_ro("op", &RangeResult::op)
      .def_ro("device", &RangeResult::device)
      .def_ro("shape", &RangeResult::shape)
      .def_ro("configs", &RangeResult::configs)
      .def_ro("samples", &RangeResult::samples)
      .def_ro("trials", &RangeResult::trials)
      .def_ro("warning", &RangeResult::warning);

  module.def(
      "tune_range",
      [](const Op& op, const Config& shape, std::string_view device, const std::string& cache,
         double budget, std::optional<int> evaluations, double timeout,
         const nb::callable& report) {
        return tune_from_python<RangeResult>(
            tune_range, op, shape,
            {DeviceId::parse(device), cache, Seconds(budget), evaluations, Seconds(timeout)},
            report);
      },
      "op"_a, "shape"_a, "device"_a, "cache"_a, "budget"_a, "evaluations"_a.none(), "timeout"_a,
      "report"_a);
}

/// Another library's array, kept alive for as long as this is.
struct View {
  nb::ndarray<nb::ro> array;
};

// By DLPack's codes.
constexpr std::array<std::string_view, 7> kTypeFamilies = {"int",    "uint",    "float", "opaque",
                                                           "bfloat", "complex", "bool"};

std::string dtype_name(nb::dlpack::dtype type) {
  constexpr int kFloat8E4M3 = 10;
  constexpr int kFloat8E5M2 = 12;
  if (type.code == kFloat8E4M3 && type.lanes == 1) return "float8_e4m3fn";
  if (type.code == kFloat8E5M2 && type.lanes == 1) return "float8_e5m2";
  if (type.code >= kTypeFamilies.size() || type.lanes != 1) return "of an unknown type";
  const std::string family(kTypeFamilies[type.code]);
  return family == "bool" ? family : family + std::to_string(type.bits);
}

nb::dlpack::dtype dlpack_type(const std::string& name) {
  const std::size_t digits = name.find_first_of("0123456789");
  const auto* family =
      std::find(kTypeFamilies.begin(), kTypeFamilies.end(), name.substr(0, digits));
  return {static_cast<std::uint8_t>(family - kTypeFamilies.begin()),
          static_cast<std::uint8_t>(std::stoi(name.substr(digits))), 1};
}

nb::object export_buffer(const Buffer& buffer, const std::vector<std::size_t>& shape,
                         const std::vector<std::int64_t>& strides, const std::string& dtype,
                         int device_type, int device_index) {
  const nb::capsule owner(new Buffer(buffer),
                          [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  return nb::cast(nb::ndarray<>(buffer.data(), shape.size(), shape.data(), owner, strides.data(),
                                dlpack_type(dtype), device_type, device_index));
}

void bind_dlpack(nb::module_& module) {
  const auto each_axis = [](const View& view, const std::int64_t* values) {
    return std::vector(values, values + view.array.ndim());
  };
  nb::class_<View>(module, "View")
      .def(nb::init<nb::ndarray<nb::ro>>())
      .def_prop_ro("address",
                   [](const View& self) { return reinterpret_cast<Address>(self.array.data()); })
      .def_prop_ro("shape",
                   [=](const View& self) { return each_axis(self, self.array.shape_ptr()); })
      .def_prop_ro("strides",
                   [=](const View& self) { return each_axis(self, self.array.stride_ptr()); })
      .def_prop_ro("dtype", [](const View& self) { return dtype_name(self.array.dtype()); });

  nb::class_<Buffer>(module, "Buffer")
      .def(nb::init<const Dispatcher&, std::size_t>())
      .def_prop_ro("address",
                   [](const Buffer& self) { return reinterpret_cast<Address>(self.data()); })
      .def_prop_ro("size", &Buffer::size)
      .def(
          "upload",
          [](const Buffer& self, Address source) { self.upload(pointer(source), self.size()); },
          WithoutGil())
      .def(
          "download",
          [](const Buffer& self, Address destination) {
            self.download(pointer(destination), self.size());
          },
          WithoutGil())
      .def("export", export_buffer);
}

}  // namespace
}  // namespace hone

NB_MODULE(_core, module) {
  // Dispatchers live until the process ends, on purpose: captured graphs may use their kernels.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(hone::translate_error);
  module.def("version", [] { return HONE_VERSION; });
  hone::bind_ops(module);
  hone::python::bind_signatures(module);
  hone::bind_dispatch(module);
  hone::bind_shortcuts(module);
  hone::bind_tuning(module);
  hone::bind_range_tuning(module);
  hone::bind_dlpack(module);
}
