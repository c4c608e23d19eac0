// hone.rwkv7._native: the classes of <hone/rwkv7_model.hpp>. It builds on hone._core's.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <hone/rwkv7_model.hpp>

namespace hone {
namespace {

namespace nb = nanobind;

template <class T>
using CpuArray = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

/// The name, type, shape and address, and whether that is on the device.
using TensorFields = std::tuple<std::string, std::string, std::vector<i64>, std::uintptr_t, bool>;

std::vector<NamedTensor> named_tensors(const std::vector<TensorFields>& all) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(all.size());
  for (const auto& [name, type, extents, address, is_on_device] : all)
    tensors.push_back(
        {name, dtype_named(type).value(), extents, reinterpret_cast<void*>(address), is_on_device});
  return tensors;
}

using Address = std::uintptr_t;
using rwkv7::Model;
using rwkv7::State;
using rwkv7::TunedLayout;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T = void>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

using Fields = std::map<std::string_view, decltype(FieldValue::value)>;

Fields fields_of(Shape shape) {
  Fields fields;
  for (const auto& [name, value] : shape) fields[name] = value;
  return fields;
}

rwkv7::Logits logits_of(bool gives_all) {
  return gives_all ? rwkv7::Logits::all : rwkv7::Logits::last;
}

/// For a call without the GIL. Python picks the plans, since it knows the pins and the cache.
rwkv7::Preparer preparer_of(const nb::callable& prepare) {
  return [&prepare](std::string_view op, Shape shape) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<Prepared>(prepare(op, fields_of(shape)));
  };
}

void bind_checkpoints(nb::module_& module) {
  nb::enum_<TunedLayout>(module, "TunedLayout")
      .value("blinkdl", TunedLayout::blinkdl)
      .value("ai00", TunedLayout::ai00);
  module.def("checkpoint_files", &rwkv7::checkpoint_files);
  module.def("check_config",
             [](const std::filesystem::path& path, const std::vector<TensorFields>& tensors) {
               rwkv7::check_config(path, named_tensors(tensors));
             });
}

void bind_state(nb::module_& module) {
  nb::class_<State>(module, "State")
      .def_prop_ro("slots", &State::slots)
      .def_prop_ro("slot_shape", &State::slot_shape)
      .def_prop_ro("type", [](const State& self) { return to_string(self.type()); })
      .def_prop_ro("address",
                   [](const State& self) { return reinterpret_cast<std::uintptr_t>(self.data()); })
      .def("copy", &State::copy, WithoutGil())
      .def("reset", nb::overload_cast<>(&State::reset), WithoutGil())
      .def("reset_slot", nb::overload_cast<i64>(&State::reset), WithoutGil())
      .def("copy_slot", nb::overload_cast<i64, const State&, i64>(&State::copy_slot), WithoutGil())
      .def(
          "reset_on",
          [](State& self, std::optional<i64> slot, Address stream) {
            self.reset(slot, pointer(stream));
          },
          nb::arg("slot").none(), nb::arg("stream"), WithoutGil())
      .def(
          "copy_slot_on",
          [](State& self, i64 slot, const State& source, i64 source_slot, Address stream) {
            self.copy_slot(slot, source, source_slot, pointer(stream));
          },
          WithoutGil())
      .def(
          "join", [](const State& self, Address stream) { self.join(pointer(stream)); },
          WithoutGil())
      .def_prop_ro("has_been_captured", &State::has_been_captured)
      .def("save",
           [](const State& self, i64 slot) {
             const std::vector<float> values = self.save(slot);
             return nb::bytearray(values.data(), values.size() * sizeof(float));
           })
      .def("load",
           [](State& self, i64 slot, const CpuArray<const float>& values) {
             self.load(slot, {values.data(), values.size()});
           })
      .def("check_slots", [](const State& self, const std::vector<int>& slots, i64 sequences) {
        check_slots(slots, sequences, self);
      });
}

nb::class_<Model> bind_model(nb::module_& module) {
  module.def("check_sampling", [](float temperature, int top_k, float top_p) {
    rwkv7::check_sampling({temperature, top_k, top_p});
  });
  module.def("has_bucket", [](i64 sequences, i64 rows, bool gives_all) {
    return rwkv7::has_bucket(sequences, rows, logits_of(gives_all));
  });
  nb::class_<Model> model(module, "Model");
  model
      .def(
          "__init__",
          [](Model* self, const Dispatcher& dispatcher, const std::filesystem::path& path,
             std::string_view type, double density) {
            new (self) Model(dispatcher, path, dtype_named(type).value(), density);
          },
          WithoutGil())
      .def(
          "__init__",
          [](Model* self, const Dispatcher& dispatcher, const std::vector<TensorFields>& tensors,
             std::string_view type, double density) {
            new (self)
                Model(dispatcher, named_tensors(tensors), dtype_named(type).value(), density);
          },
          WithoutGil())
      .def("with_tuned_state",
           nb::overload_cast<const std::filesystem::path&, std::optional<TunedLayout>>(
               &Model::with_tuned_state, nb::const_),
           nb::arg("source"), nb::arg("layout").none(), WithoutGil())
      .def(
          "with_tuned_state",
          [](const Model& self, const std::vector<TensorFields>& tensors,
             std::optional<TunedLayout> layout) {
            return self.with_tuned_state(named_tensors(tensors),
                                         layout.value_or(TunedLayout::blinkdl));
          },
          nb::arg("source"), nb::arg("layout").none(), WithoutGil())
      .def_prop_ro("sizes",
                   [](const Model& self) {
                     return std::tuple(self.sizes().layers, self.sizes().channels, self.sizes().ffn,
                                       self.sizes().vocabulary);
                   })
      .def_prop_ro("weights", &Model::weights)
      .def(
          "state",
          [](const Model& self, i64 slots, std::string_view type) {
            return self.state(slots, dtype_named(type).value());
          },
          WithoutGil());
  return model;
}

void bind_passes(nb::class_<Model> model) {
  model
      .def("shape",
           [](const Model& self, i64 sequences, i64 rows, const State& state, bool gives_all) {
             return fields_of(self.shape(sequences, rows, state, logits_of(gives_all)));
           })
      .def(
          "serve",
          [](const Model& self, Address out, Address tokens, const std::vector<int>& lengths,
             const std::vector<int>& slots, Address slots_on_device, State& state, bool gives_all,
             Address stream, const nb::callable& prepare) {
            self.serve(pointer<float>(out),
                       {pointer<i64>(tokens), /*tokens_are_on_device=*/true, lengths, slots,
                        pointer<int>(slots_on_device)},
                       state, {logits_of(gives_all), pointer(stream), preparer_of(prepare)});
          },
          WithoutGil())
      .def(
          "prepare",
          [](const Model& self, State& state, i64 max_tokens, bool gives_all,
             const nb::callable& prepare) {
            return self.prepare(state, max_tokens,
                                {logits_of(gives_all), nullptr, preparer_of(prepare)});
          },
          WithoutGil())
      .def(
          "generate",
          [](const Model& self, const std::vector<std::vector<i64>>& prompts, i64 max_tokens,
             float temperature, int top_k, float top_p, std::uint64_t seed,
             const std::vector<i64>& stop, State* state, const std::vector<int>& slots,
             const nb::callable& prepare) {
            return self.generate(prompts, {max_tokens,
                                           {temperature, top_k, top_p},
                                           seed,
                                           stop,
                                           state,
                                           slots,
                                           preparer_of(prepare)});
          },
          nb::arg("prompts"), nb::arg("max_tokens"), nb::arg("temperature"), nb::arg("top_k"),
          nb::arg("top_p"), nb::arg("seed"), nb::arg("stop"), nb::arg("state").none(),
          nb::arg("slots"), nb::arg("prepare"), WithoutGil())
      .def("check_tokens", [](const Model& self, const CpuArray<const i64>& tokens) {
        rwkv7::check_tokens({tokens.data(), tokens.size()}, self.sizes().vocabulary);
      });
}

}  // namespace
}  // namespace hone

NB_MODULE(_native, module) {
  nanobind::module_::import_("hone._core");
  hone::bind_checkpoints(module);
  hone::bind_state(module);
  hone::bind_passes(hone::bind_model(module));
}
