#include "device/cuda/cuda_executable.hpp"

#include <algorithm>

#include "device/cuda/context.hpp"
#include "device/cuda/cuda_device.hpp"

namespace hone::cuda {
namespace {

// From about here, launching a graph costs less than launching its steps.
constexpr std::size_t kStepsWorthAGraph = 12;

bool uses_changing_operands(const Step& step, const std::vector<Operand>& operands) {
  const std::vector<Ref> refs = step.refs();
  const auto* launch = std::get_if<Launch>(&step.work);
  const auto is_scalar = [](const auto& given) {
    return std::holds_alternative<ScalarOperand>(given);
  };
  return std::any_of(refs.begin(), refs.end(),
                     [&](Ref ref) {
                       return ref.operand != Ref::kWorkspace && !operands[ref.operand].stays;
                     }) ||
         (launch != nullptr &&
          std::any_of(launch->arguments.begin(), launch->arguments.end(), is_scalar));
}

/// Workspace that is taken and given back in the order of a stream. Under capture the graph owns
/// it.
class BorrowedWorkspace {
 public:
  BorrowedWorkspace(CudaDevice& device, i64 bytes, CUstream stream)
      : memory_(device.borrow(bytes, stream)), stream_(stream) {}
  ~BorrowedWorkspace() { driver().pool_free(device_pointer(memory_), stream_); }
  BorrowedWorkspace(const BorrowedWorkspace&) = delete;
  BorrowedWorkspace& operator=(const BorrowedWorkspace&) = delete;

  void* get() const { return memory_; }

 private:
  void* memory_;
  CUstream stream_;
};

/// Times the spans between marks on the null stream.
class EventTimer {
 public:
  explicit EventTimer(std::size_t spans) {
    for (std::size_t i = 0; i <= spans; ++i) {
      CUevent event = nullptr;
      check(driver().event_create(&event, CU_EVENT_DEFAULT), "create an event");
      events_.emplace_back(event);
    }
  }

  void mark() { check(driver().event_record(events_[marks_++].get(), nullptr), "record an event"); }

  double span_us(std::size_t span) const {
    check(driver().event_synchronize(events_[span + 1].get()), "wait for an event");
    float milliseconds = 0;
    check(driver().event_elapsed(&milliseconds, events_[span].get(), events_[span + 1].get()),
          "read an event");
    return milliseconds * 1e3;
  }

 private:
  std::vector<OwnedEvent> events_;
  std::size_t marks_ = 0;
};

}  // namespace

CudaExecutable::CudaExecutable(CudaDevice& device, const Plan& plan,
                               const std::vector<Operand>& operands, const Binaries& binaries)
    : device_(device),
      workspace_bytes_(plan.workspace_bytes()),
      has_branches_(plan.has_branches()),
      graphs_(device.graphs()) {
  auto binary = binaries.begin();
  for (const Step& step : plan.steps()) {
    if (const auto* launch = std::get_if<Launch>(&step.work)) {
      steps_.push_back(
          {BoundLaunch(device.load(*binary++), *launch, operands, device.info()), step.after});
    } else if (const auto* gemm = std::get_if<Gemm>(&step.work)) {
      steps_.push_back({BoundGemm(lt::handle_for(device.home().gpu), *gemm, operands), step.after});
    } else {
      steps_.push_back({BoundLibraryCall(device, std::get<LibraryCall>(step.work)), step.after});
    }
  }
  if (has_branches_ || steps_.size() >= kStepsWorthAGraph) choose_graph_steps(plan, operands);
}

// A graph holds addresses. Most operands' change from call to call and the workspace's seldom does,
// so if most of the plan touches none of those, the graph is just that part.
void CudaExecutable::choose_graph_steps(const Plan& plan, const std::vector<Operand>& operands) {
  const auto length = [](StepRange range) { return range.end - range.first; };
  StepRange current{0, 0};
  for (const Step& step : plan.steps()) {
    ++current.end;
    if (uses_changing_operands(step, operands)) current.first = current.end;
    if (length(current) > length(graph_steps_)) graph_steps_ = current;
  }
  const bool takes_all = 2 * length(graph_steps_) <= length(all_steps());
  if (takes_all) graph_steps_ = all_steps();
  for (std::size_t index = 0; index < operands.size(); ++index) {
    if (takes_all || operands[index].stays) graph_operands_.push_back(index);
  }
}

void CudaExecutable::run(const Invocation& invocation, Stream stream) const {
  const ContextScope scope(device_.home());
  auto* const queue = static_cast<CUstream>(stream);
  if (invocation.workspace != nullptr || workspace_bytes_ == 0) return enqueue(invocation, queue);
  const BorrowedWorkspace workspace(device_, workspace_bytes_, queue);
  enqueue({invocation.operands, workspace.get()}, queue);
}

void CudaExecutable::enqueue(const Invocation& invocation, CUstream stream) const {
  if (graph_steps_.end == 0) return enqueue_in_order(all_steps(), invocation, stream);
  if (is_capturing(stream)) return capture(all_steps(), invocation, stream);

  // A graph runs in the context that it was recorded in.
  GraphSet::Key key = {current_context_id(),
                       reinterpret_cast<std::uintptr_t>(invocation.workspace)};
  for (const std::size_t index : graph_operands_) key.push_back(invocation.operands[index].bits());
  enqueue_in_order({0, graph_steps_.first}, invocation, stream);
  // Only a graph lets branches overlap.
  graphs_.launch(
      key, stream, [&](CUstream own) { capture(graph_steps_, invocation, own); },
      graph_steps_.end - graph_steps_.first, !has_branches_);
  enqueue_in_order({graph_steps_.end, all_steps().end}, invocation, stream);
}

void CudaExecutable::enqueue_in_order(StepRange range, const Invocation& invocation,
                                      CUstream stream) const {
  for (StepId id = range.first; id < range.end; ++id) {
    std::visit([&](const auto& work) { work.enqueue(invocation, stream); }, steps_[id].work);
  }
}

// Branches are made by moving the capture's frontier, so they need no second stream, which some
// other thread's capture could be holding.
void CudaExecutable::capture(StepRange range, const Invocation& invocation, CUstream stream) const {
  if (!has_branches_) return enqueue_in_order(range, invocation, stream);

  const std::vector<CUgraphNode> start = capture_frontier(stream);
  std::vector<std::vector<CUgraphNode>> ends(steps_.size());
  std::vector<bool> is_awaited(steps_.size());
  for (StepId id = range.first; id < range.end; ++id) {
    std::vector<CUgraphNode> before;
    for (const StepId earlier : steps_[id].after) {
      before.insert(before.end(), ends[earlier].begin(), ends[earlier].end());
      is_awaited[earlier] = true;
    }
    if (id > range.first) set_capture_frontier(stream, before.empty() ? start : before);
    enqueue_in_order({id, id + 1}, invocation, stream);
    ends[id] = capture_frontier(stream);
  }
  std::vector<CUgraphNode> last;
  for (StepId id = range.first; id < range.end; ++id) {
    if (!is_awaited[id]) last.insert(last.end(), ends[id].begin(), ends[id].end());
  }
  set_capture_frontier(stream, last);
}

double CudaExecutable::time_us(std::span<const Invocation> invocations) const {
  const ContextScope scope(device_.home());
  OwnedGraph graph;
  if (invocations.size() > 1) {
    graph = record_graph([&](CUstream own) {
      for (const Invocation& invocation : invocations) capture(all_steps(), invocation, own);
    });
    check(driver().graph_upload(graph.get(), nullptr), "upload a graph");
  }
  EventTimer timer(1);
  device_.flush_l2();
  timer.mark();
  if (graph) {
    check(driver().graph_launch(graph.get(), nullptr), "launch a graph");
  } else {
    enqueue(invocations.front(), nullptr);
  }
  timer.mark();
  return timer.span_us(0) / static_cast<double>(invocations.size());
}

std::vector<double> CudaExecutable::step_times_us(const Invocation& invocation) const {
  const ContextScope scope(device_.home());
  EventTimer timer(steps_.size());
  device_.flush_l2();
  timer.mark();
  for (StepId id = 0; id < all_steps().end; ++id) {
    enqueue_in_order({id, id + 1}, invocation, nullptr);
    timer.mark();
  }
  std::vector<double> times(steps_.size());
  for (std::size_t step = 0; step < times.size(); ++step) times[step] = timer.span_us(step);
  return times;
}

void CudaExecutable::with_bare_launch(
    const Invocation& invocation,
    const std::function<void(const std::function<void()>&)>& use) const {
  const auto* only = steps_.size() == 1 ? std::get_if<BoundLaunch>(&steps_.front().work) : nullptr;
  const ContextScope scope(device_.home());
  if (const auto launch = only != nullptr ? only->bare(invocation) : nullptr) use(launch);
}

}  // namespace hone::cuda
