#pragma once

#include <nanobind/nanobind.h>

namespace hone::python {

namespace nb = nanobind;

/// A property of a class. It is looked up once, since that takes about as long as reading it.
class Property {
 public:
  Property() = default;
  Property(nb::handle type, const char* name)
      : descriptor_(type.attr(name)),
        get_(reinterpret_cast<descrgetfunc>(
            PyType_GetSlot(Py_TYPE(descriptor_.ptr()), Py_tp_descr_get))) {
    if (get_ == nullptr) nb::raise_type_error("%s is not a property", name);
  }

  nb::object operator()(nb::handle instance) const {
    PyObject* const value = get_(descriptor_.ptr(), instance.ptr(), nullptr);
    if (value == nullptr) throw nb::python_error();
    return nb::steal(value);
  }

 private:
  nb::object descriptor_;
  descrgetfunc get_ = nullptr;
};

/// What a repeated call asks of each torch.Tensor. Each member takes the tensor as its argument.
struct TensorMembers {
  nb::object data_ptr;
  nb::object get_device;
  nb::object is_conj;
  nb::object is_contiguous;
  nb::object is_neg;
  nb::object stride;
  Property dtype;
  Property is_cuda;
  Property requires_grad;
  Property shape;

  static TensorMembers of(nb::handle type) {
    return {type.attr("data_ptr"),   type.attr("get_device"),
            type.attr("is_conj"),    type.attr("is_contiguous"),
            type.attr("is_neg"),     type.attr("stride"),
            {type, "dtype"},         {type, "is_cuda"},
            {type, "requires_grad"}, {type, "shape"}};
  }
};

}  // namespace hone::python
