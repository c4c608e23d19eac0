#include "templates/builtin_ops.hpp"

#include "templates/qr/op.hpp"
#include "templates/rwkv7/op.hpp"
#include "templates/trimul/op.hpp"

namespace hone {

const OpRegistry& builtin_ops() {
  // Never destroyed: problems point at their ops, and some live until the process ends.
  static const OpRegistry* const kRegistry = [] {
    auto* registry = new OpRegistry;
    trimul_op::add_ops(*registry);
    qr_op::add_ops(*registry);
    rwkv7_op::add_ops(*registry);
    return registry;
  }();
  return *kRegistry;
}

}  // namespace hone
