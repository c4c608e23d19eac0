#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <hone/binder.hpp>
#include <hone/catalog.hpp>

namespace hone::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

inline void bind_operands(nb::module_& module) {
  nb::class_<ArrayView>(module, "ArrayView")
      .def(nb::init<std::uint64_t, std::string, std::vector<i64>, std::optional<std::vector<i64>>,
                    bool>(),
           "address"_a, "dtype"_a, "shape"_a, "strides"_a.none(), "is_writable"_a = true)
      .def_ro("address", &ArrayView::address)
      .def_ro("dtype", &ArrayView::type)
      .def("is_contiguous", &ArrayView::is_contiguous);

  nb::class_<OperandSpec>(module, "OperandSpec")
      .def_ro("name", &OperandSpec::name)
      .def_prop_ro("role", [](const OperandSpec& self) { return to_string(self.role); })
      .def_ro("optional", &OperandSpec::optional)
      .def_prop_ro("fields", &OperandSpec::fields)
      .def_prop_ro("is_floating",
                   [](const OperandSpec& self) { return is_floating(self.type_for({})); });

  nb::class_<Field>(module, "Field")
      .def_ro("name", &Field::name)
      .def_prop_ro("type", [](const Field& self) {
        return self.kind == Field::Kind::choice     ? "str"
               : self.kind == Field::Kind::fraction ? "float"
                                                    : "int";
      });

  nb::class_<BoundOperand>(module, "BoundOperand")
      .def_ro("argument", &BoundOperand::argument)
      .def_prop_ro("bits", [](const BoundOperand& self) { return self.value.bits(); })
      .def_ro("is_copied", &BoundOperand::is_copied)
      .def_ro("is_written", &BoundOperand::is_written)
      .def_ro("dtype", &BoundOperand::type)
      .def_ro("shape", &BoundOperand::extents)
      .def_ro("sample_shape", &BoundOperand::sample_extents)
      .def_ro("number", &BoundOperand::number)
      .def_ro("is_column_major", &BoundOperand::is_column_major);

  nb::class_<Binding>(module, "Binding")
      .def_ro("fields", &Binding::fields)
      .def_ro("values", &Binding::values)
      .def_ro("operands", &Binding::operands)
      .def_ro("is_empty", &Binding::is_empty);

  nb::class_<ArgumentAxis>(module, "ArgumentAxis")
      .def_ro("argument", &ArgumentAxis::argument)
      .def_ro("axis", &ArgumentAxis::axis);

  nb::class_<TracedOutput>(module, "TracedOutput")
      .def_ro("dtype", &TracedOutput::type)
      .def_ro("shape", &TracedOutput::extents);
}

inline void bind_signatures(nb::module_& module) {
  bind_operands(module);
  nb::class_<Signature>(module, "Signature")
      .def_prop_ro("name", &Signature::name)
      .def_ro("op", &Signature::op, nb::rv_policy::reference)
      .def_ro("is_traced", &Signature::is_traced)
      .def_ro("operands", &Signature::operands)
      .def_ro("options", &Signature::options)
      .def_ro("samples", &Signature::samples)
      .def("takes", &Signature::takes, "operand"_a)
      .def(
          "bind",
          [](const Signature& self, std::vector<Given> given, Config options,
             std::vector<std::string> labels) {
            return bind_call(self, {std::move(given), std::move(options), std::move(labels)});
          },
          "arguments"_a, "options"_a, "labels"_a)
      .def(
          "trace",
          [](const Signature& self, std::vector<Given> given, Config options) {
            return trace_call(self, {std::move(given), std::move(options)});
          },
          "arguments"_a, "options"_a);

  module.def("builtin_signatures", builtin_signatures, nb::rv_policy::reference);
}

}  // namespace hone::python
