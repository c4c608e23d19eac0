#include "hone/dispatcher.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "hone/catalog.hpp"
#include "runtime/runtime.hpp"

namespace hone {

const Choice& Prepared::choice() const { return routine_->choice(); }

std::size_t Prepared::workspace_bytes() const { return routine_->workspace_bytes(); }

std::size_t Prepared::footprint_bytes() const { return routine_->footprint_bytes(); }

void Prepared::run(std::span<const Argument> operands, const RunOptions& options) const {
  routine_->run(operands, options);
}

void Prepared::run_by_name(std::span<const NamedArgument> named, const RunOptions& options) const {
  const std::vector<Operand>& all = operands();
  std::vector<Argument> arguments;
  arguments.reserve(all.size());
  for (const Operand& operand : all) arguments.push_back(operand.sample);
  for (const auto& [name, value] : named) {
    const auto found = std::ranges::find(all, name, &Operand::name);
    if (found == all.end()) reject("there is no operand {}. `hone ops OP` lists them", quote(name));
    arguments[found - all.begin()] = value;
  }
  run(arguments, options);
}

const std::vector<Operand>& Prepared::operands() const { return routine_->operands(); }

std::size_t Prepared::operand_bytes(std::size_t index) const {
  return operands().at(index).bytes();
}

Dispatcher::Dispatcher(const DispatcherOptions& options)
    : runtime_(std::make_shared<Runtime>(
          options.device, LayerOptions{.cache = options.cache,
                                       .sites = options.site_caches,
                                       .frozen = options.frozen || is_frozen_by_environment(),
                                       .records_misses = true})) {}

Prepared Dispatcher::prepare(const Op& op, Shape shape) const {
  return Prepared(runtime_->prepare(Problem::unvalidated(op, shape)));
}

Prepared Dispatcher::prepare(std::string_view op, Shape shape) const {
  return prepare(find_op(op), shape);
}

Prepared Dispatcher::prepare(const Op& op, Shape shape, const Config& config) const {
  return Prepared(runtime_->prepare(Problem(op, shape), config));
}

Prepared Dispatcher::prepare(std::string_view op, Shape shape, const Config& config) const {
  return prepare(find_op(op), shape, config);
}

DeviceId Dispatcher::device() const { return runtime_->device_id(); }

void Dispatcher::refresh() const { runtime_->refresh(); }

void Dispatcher::synchronize() const { runtime_->device().synchronize(); }

}  // namespace hone
