#include "tuner/compile_queue.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace hone {
namespace {

/// Each worker has precompiled headers of its own, and CUB's take 170 MB.
bool has_room_to_precompile(int workers) {
  constexpr std::uintmax_t kBytesForEach = 512 << 20;
  std::error_code failure;
  const auto room = std::filesystem::space(std::filesystem::temp_directory_path(failure), failure);
  return !failure && room.available > workers * kBytesForEach;
}

}  // namespace

CompileQueue::CompileQueue(KernelStore& store, Setup setup)
    : store_(store),
      setup_(std::move(setup)),
      precompiles_(setup_.is_for_many && has_room_to_precompile(setup_.threads)),
      pool_(setup_.threads) {}

void CompileQueue::push(const Config& config) {
  const Plan plan = setup_.problem.op().plan(setup_.problem, config, setup_.device);
  pending_.push_back(pool_.submit([this, config, kernels = plan.kernels()] {
    const Clock::time_point start = Clock::now();
    try {
      compile(config, kernels);
      return Compiled{config, std::nullopt, elapsed_since(start)};
    } catch (const Error& failure) {
      return Compiled{config, failure, elapsed_since(start)};
    }
  }));
}

std::optional<CompileQueue::Compiled> CompileQueue::pop(Seconds wait) {
  if (pending_.front().wait_for(wait) != std::future_status::ready) return std::nullopt;
  Compiled compiled = pending_.front().get();
  pending_.pop_front();
  return compiled;
}

std::optional<CompileQueue::Compiled> CompileQueue::pop_any(Seconds wait) {
  const auto ready = std::find_if(pending_.begin(), pending_.end(), [](const auto& each) {
    return each.wait_for(Seconds(0)) == std::future_status::ready;
  });
  if (ready != pending_.end()) std::rotate(pending_.begin(), ready, ready + 1);
  return pop(wait / 10);
}

void CompileQueue::compile(const Config& config, const std::vector<Kernel>& kernels) {
  const Clock::time_point start = Clock::now();
  const Deadline deadline(setup_.timeout, &cancelled_);
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    const Kernel& kernel = kernels[index];
    // The host's compiler is a process already.
    if (setup_.device.is_host) {
      store_.get(kernel, deadline);
      continue;
    }
    store_.get(kernel, [&] {
      try {
        // Precompiling takes about twice as long as a compile, and is not the candidate's fault.
        const int times = precompiles_ && !kernel.leading_headers.empty() ? 3 : 1;
        return own_worker().compile(config, index, times * setup_.timeout - elapsed_since(start));
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::timeout)
          fail(ErrorKind::timeout, "compiling {} took too long", kernel.symbol());
        if (error.kind() == ErrorKind::fault)
          fail(ErrorKind::compile, "NVRTC crashed on {}: {}", kernel.symbol(), error.what());
        throw;
      }
    });
  }
}

WorkerClient& CompileQueue::own_worker() {
  const auto poll = [this] {
    if (cancelled_) fail(ErrorKind::interrupted, "the compile was cancelled");
  };
  poll();
  const std::lock_guard lock(mutex_);
  return workers_
      .try_emplace(std::this_thread::get_id(), WorkerClient::Setup{.program = setup_.worker,
                                                                   .problem = setup_.problem,
                                                                   .device = DeviceId::host(),
                                                                   .cache = {},
                                                                   .timeout = setup_.timeout,
                                                                   .poll = poll,
                                                                   .compiles_for = setup_.device,
                                                                   .precompiles = precompiles_})
      .first->second;
}

}  // namespace hone
