#include "catalog/registry.hpp"

#include <mutex>

#include "catalog/manifest/manifest_op.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "templates/builtin_ops.hpp"

namespace hone {
namespace {

/// Never destroyed: problems point at their ops, and some live until the process ends.
struct Additions {
  static Additions& get() {
    static auto* const kAdditions = new Additions;
    return *kAdditions;
  }

  std::mutex mutex;
  OpRegistry registered;
  std::map<std::pair<std::string, std::string>, std::unique_ptr<const Op>> manifests;
};

}  // namespace

bool names_a_manifest(std::string_view name) {
  return name.find('/') != std::string_view::npos ||
         lower_case(std::string(name)).ends_with(".json");
}

const Op& load_manifest(const std::filesystem::path& path) {
  auto op = std::make_unique<const ManifestOp>(read_manifest(path));
  Additions& additions = Additions::get();
  const std::lock_guard lock(additions.mutex);
  const std::pair identity(op->manifest(), op->edition());
  return *additions.manifests.try_emplace(identity, std::move(op)).first->second;
}

const Op& register_op(std::unique_ptr<Op> op) {
  const std::string& name = op->name();
  if (name.empty() || names_a_manifest(name) || name.find('@') != std::string::npos)
    reject("{} cannot be the name of an op", quote(name));
  if (builtin_ops().find(name) != nullptr) reject("there is already an op named {}", quote(name));
  Additions& additions = Additions::get();
  const std::lock_guard lock(additions.mutex);
  return additions.registered.add(std::move(op));
}

bool is_registered(const Op& op) {
  Additions& additions = Additions::get();
  const std::lock_guard lock(additions.mutex);
  return additions.registered.find(op.name()) == &op;
}

std::vector<const Signature*> builtin_signatures() {
  std::vector<const Signature*> all;
  for (const auto& op : builtin_ops().all()) {
    for (const Signature& signature : op->signatures()) all.push_back(&signature);
  }
  return all;
}

const Op& find_op(std::string_view name) {
  if (const Op* op = builtin_ops().find(name)) return *op;
  if (name.ends_with(".cu"))
    reject("{} is a source. Name a manifest, the JSON file that describes its kernel", quote(name));
  if (names_a_manifest(name)) return load_manifest(name);
  Additions& additions = Additions::get();
  const std::lock_guard lock(additions.mutex);
  const Op* registered = additions.registered.find(name);
  return registered != nullptr ? *registered : builtin_ops().at(name);
}

const Op& find_edition(std::string_view name, std::string_view edition) {
  {
    Additions& additions = Additions::get();
    const std::lock_guard lock(additions.mutex);
    const auto loaded = additions.manifests.find({std::string(name), std::string(edition)});
    if (loaded != additions.manifests.end()) return *loaded->second;
  }
  const Op& op = find_op(name);
  if (op.edition() != edition)
    fail(ErrorKind::unavailable, "{} has changed since it was traced. Trace it again", name);
  return op;
}

}  // namespace hone
