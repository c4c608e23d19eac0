#include "hone/dispatcher.hpp"

#include "runtime/runtime.hpp"
#include "templates/builtin_ops.hpp"

namespace hone {

const Choice& Prepared::choice() const { return routine_->choice(); }

std::size_t Prepared::workspace_bytes() const { return routine_->workspace_bytes(); }

void Prepared::run(std::span<const Argument> operands, const RunOptions& options) const {
  routine_->run(operands, options);
}

Dispatcher::Dispatcher(const DispatcherOptions& options)
    : runtime_(std::make_shared<Runtime>(options.device, options.cache)) {}

Prepared Dispatcher::prepare(std::string_view op, Shape shape) const {
  return Prepared(runtime_->prepare(Problem(builtin_ops().at(op), shape)));
}

Prepared Dispatcher::prepare(std::string_view op, Shape shape, const Config& config) const {
  return Prepared(runtime_->prepare(Problem(builtin_ops().at(op), shape), config));
}

DeviceId Dispatcher::device() const { return runtime_->device_id(); }

void Dispatcher::refresh() const { runtime_->refresh(); }

void Dispatcher::synchronize() const { runtime_->device().synchronize(); }

}  // namespace hone
