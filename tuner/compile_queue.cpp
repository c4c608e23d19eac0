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

bool CompileQueue::Candidate::is_ready() const { return std::ranges::all_of(jobs, &Job::is_done); }

CompileQueue::Jobs CompileQueue::jobs_of(const std::optional<Config>& config, Seconds timeout,
                                         bool is_wanted) {
  const Op& op = setup_.problem.op();
  const std::vector<Kernel> kernels =
      config ? op.plan(setup_.problem, *config, setup_.device).kernels()
             : kernels_of(op.checks(setup_.problem));
  const std::vector<std::size_t> firsts = first_occurrences(kernels);
  Jobs jobs;
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    if (firsts[index] != index) continue;
    std::shared_ptr<Job>& job = jobs_[kernels[index].digest(setup_.device.is_host)];
    const std::lock_guard lock(mutex_);
    if (!job) {
      job = std::make_shared<Job>(Job{config, index, kernels[index], timeout});
      waiting_.push_back(job);
      pool_.submit([this] { run_next(); });
    }
    job->is_wanted |= is_wanted;
    jobs.push_back(job);
  }
  return jobs;
}

void CompileQueue::push(const Config& config, Seconds timeout) {
  pending_.push_back({config, jobs_of(config, timeout, true)});
}

void CompileQueue::push_checks() {
  pending_.push_back({{}, jobs_of(std::nullopt, kFirstCompileLimit, true)});
}

void CompileQueue::prefetch(const Config& config) { jobs_of(config, setup_.timeout, false); }

void CompileQueue::clear() {
  pending_.clear();
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [&](const auto& entry) {
    return std::find(waiting_.begin(), waiting_.end(), entry.second) != waiting_.end();
  });
  waiting_.clear();
}

std::optional<CompileQueue::Compiled> CompileQueue::pop(Seconds wait) { return pop_among(1, wait); }

std::optional<CompileQueue::Compiled> CompileQueue::pop_any(Seconds wait) {
  return pop_among(pending_.size(), wait);
}

std::optional<CompileQueue::Compiled> CompileQueue::pop_among(std::size_t oldest, Seconds wait) {
  const auto end = pending_.begin() + static_cast<std::ptrdiff_t>(oldest);
  auto ready = end;
  std::unique_lock lock(mutex_);
  const bool has_one = finished_.wait_for(lock, wait, [&] {
    ready = std::ranges::find_if(pending_.begin(), end, &Candidate::is_ready);
    return ready != end;
  });
  if (!has_one) return std::nullopt;
  const Candidate candidate = std::move(*ready);
  pending_.erase(ready);
  Compiled compiled{candidate.config, std::nullopt, Seconds(0), elapsed_since(candidate.pushed)};
  for (const std::shared_ptr<Job>& job : candidate.jobs) {
    compiled.latency = std::max(compiled.latency, job->took);
    compiled.took += std::exchange(job->took, Seconds(0));
    try {
      if (job->failure && !compiled.failure) std::rethrow_exception(job->failure);
    } catch (const Error& failure) {
      compiled.failure = failure;
    }
  }
  return compiled;
}

void CompileQueue::run_next() {
  std::unique_lock lock(mutex_);
  if (waiting_.empty()) return;
  auto next = std::ranges::find_if(waiting_, &Job::is_wanted);
  if (next == waiting_.end()) next = waiting_.begin();
  const std::shared_ptr<Job> job = *next;
  waiting_.erase(next);
  lock.unlock();

  const Clock::time_point start = Clock::now();
  std::exception_ptr failure;
  try {
    compile(*job);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  job->failure = failure;
  job->took = elapsed_since(start);
  job->is_done = true;
  finished_.notify_all();
}

void CompileQueue::compile(const Job& job) {
  const Kernel& kernel = job.kernel;
  // The host's compiler is a process already.
  if (setup_.device.is_host) {
    store_.get(kernel, Deadline(job.timeout, &cancelled_));
    return;
  }
  store_.get(kernel, [&] {
    try {
      // Precompiling takes about twice as long as a compile, and is not the candidate's fault.
      const int times = precompiles_ && !kernel.leading_headers.empty() ? 3 : 1;
      return own_worker().compile(job.config, job.index, times * job.timeout);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::timeout)
        fail(ErrorKind::timeout, "compiling {} took too long", kernel.symbol());
      if (error.kind() == ErrorKind::fault)
        fail(ErrorKind::compile, "NVRTC crashed on {}: {}", kernel.symbol(), error.what());
      throw;
    }
  });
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
