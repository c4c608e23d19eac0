#include "templates/builtin_ops.hpp"

#include "embedded/result_files.hpp"
#include "templates/pair/op.hpp"
#include "templates/qr/op.hpp"
#include "templates/rwkv7/op.hpp"
#include "templates/trimul/op.hpp"

namespace hone {

const OpRegistry& builtin_ops() {
  // Never destroyed: problems point at their ops, and some live until the process ends.
  static const OpRegistry* const kRegistry = [] {
    auto* registry = new OpRegistry;
    trimul_op::add_ops(*registry);
    pair_op::add_ops(*registry);
    qr_op::add_ops(*registry);
    rwkv7_op::add_ops(*registry);
    for (const auto& op : registry->all()) op->declare_proven();
    for (SourceTree::File& file : embedded::result_files()) {
      for (const auto& op : registry->all()) {
        if (file.name.ends_with("/" + op->name() + ".json")) op->ship_results(std::move(file.text));
      }
    }
    return registry;
  }();
  return *kRegistry;
}

}  // namespace hone
