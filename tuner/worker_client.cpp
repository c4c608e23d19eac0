#include "tuner/worker_client.hpp"

#include <limits>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "runtime/log.hpp"
#include "system/cuda_search.hpp"
#include "tuner/worker_messages.hpp"

namespace hone {
namespace {

// For the op's own checks, which may compile and may compute a large reference on a slow device.
constexpr Seconds kSetupLimit{900};
constexpr Seconds kPollInterval{0.1};

Verdict to_verdict(const Json& reply) {
  // JSON has no infinity, and writes null for it.
  const Json& error = reply["error"];
  return {error.is_null() ? std::numeric_limits<double>::infinity() : error.get<double>(),
          reply["problem"]};
}

}  // namespace

bool is_about_the_input(const Error& error) {
  return error.kind() != ErrorKind::unavailable && error.kind() != ErrorKind::cache &&
         error.kind() != ErrorKind::interrupted;
}

std::filesystem::path find_worker_program() {
  if (const auto chosen = environment("HONE_WORKER")) return *chosen;
  const std::filesystem::path folder = own_binary().parent_path();
  for (const char* relative : {"../bin/hone", "../../bin/hone"}) {
    if (const auto program = find_program(folder / relative)) return *program;
  }
  if (const auto program = find_program("hone")) return *program;
  fail(ErrorKind::unavailable,
       "tuning needs the hone program, which is neither beside {} nor on PATH. Set HONE_WORKER to "
       "it",
       own_binary().string());
}

void WorkerClient::ensure_started() try {
  if (process_) return;
  process_.emplace(std::vector<std::string>{setup_.program, "worker"}, Process::Link::side_channel,
                   std::vector{cuda_search_setting(), "TMPDIR=" + scratch_.path().string()});
  const Op& op = setup_.problem.op();
  ask({{"version", HONE_VERSION},
       {"op", op.manifest().empty() ? op.name() : op.manifest()},
       {"key", op.key()},
       {"shape", setup_.problem.to_string()},
       {"test_data", op.test_data()},
       {"precompiles", setup_.precompiles},
       {"device", to_string(setup_.device)},
       {"cache", setup_.cache.string()},
       {"compiles_for", setup_.compiles_for ? to_message(*setup_.compiles_for) : Json()}},
      kSetupLimit);
} catch (const Error&) {
  process_.reset();  // It would take the next request for another start.
  throw;
}

void WorkerClient::move_to(const Problem& problem) {
  if (problem == setup_.problem) return;
  setup_.problem = problem;
  reload_times_.clear();
  if (process_) ask({{"do", "move"}, {"shape", problem.to_string()}}, kSetupLimit);
}

Json WorkerClient::ask(const Json& request, Seconds limit) {
  ensure_started();
  const TimeLedger::Entry entry = ledger_.spend_on(request.value("do", "start"));
  Channel& channel = process_->channel();
  channel.send_line(dump(request));
  const Deadline deadline(limit);
  std::optional<std::string> line;
  while (!(line = channel.receive_line(Deadline(kPollInterval)))) {
    if (channel.closed()) {
      const int status = process_->wait(Deadline(Seconds(5)));
      process_.reset();
      fail(ErrorKind::fault, "the worker ended with {}", describe_wait_status(status));
    }
    if (deadline.passed()) {
      process_.reset();
      fail(ErrorKind::timeout, "it did not finish in {:g} s", limit.count());
    }
    setup_.poll();
  }
  Json reply = Json::parse(*line);
  if (!reply.contains("failure")) return reply;
  const auto kind = reply["failure"].get<ErrorKind>();
  if (kind == ErrorKind::fault) process_.reset();
  throw Error(kind, reply["message"]);
}

Binary WorkerClient::compile(const std::optional<Config>& config, std::size_t index,
                             Seconds limit) {
  const std::filesystem::path image = scratch_.path() / "image";
  auto binary = from_message<Binary>(ask(
      {{"config", config ? to_json(*config) : Json()}, {"index", index}, {"image", image.string()}},
      limit));
  binary.image = read_file(image);
  return binary;
}

// A manifest's reference is the user's own kernel, which may hang or crash like any candidate.
Seconds WorkerClient::reference_limit() const {
  return setup_.problem.op().manifest().empty() ? kSetupLimit : 2 * setup_.timeout + Seconds(2);
}

void WorkerClient::request_load(int check) {
  const Json reply = ask({{"do", "load"}, {"check", check}}, reference_limit());
  reload_times_[check] = Seconds(reply["reload_seconds"].get<double>());
}

Seconds WorkerClient::reload_time() const {
  Seconds total{0};
  for (const auto& [check, time] : reload_times_) total += time;
  return total;
}

bool WorkerClient::try_load(int check) {
  ensure_started();
  try {
    request_load(check);
    return true;
  } catch (const Error& error) {
    if (!is_about_the_input(error) || error.kind() == ErrorKind::out_of_memory) throw;
    log_decision("check {} does not apply to this kernel: {}", check, error.what());
    return false;
  }
}

std::optional<Verdict> WorkerClient::verify_at(const Problem& problem, const Config& scalars,
                                               const Config& config) {
  ensure_started();
  bool has_reference = false;
  try {
    const Json reply = ask({{"do", "visit"},
                            {"shape", problem.to_string()},
                            {"scalars", to_json(scalars)},
                            {"config", to_json(config)}},
                           reference_limit());
    if (reply["is_reference"]) return Verdict();
    has_reference = true;
    return to_verdict(ask({{"do", "verify there"}, {"config", to_json(config)}}, setup_.timeout));
  } catch (const Error& error) {
    if (!is_about_the_input(error)) throw;
    if (has_reference && error.kind() == ErrorKind::fault) return Verdict{0, error.what()};
    log_decision("nothing can be checked at {} {}: {}", problem.to_string(), to_string(scalars),
                 error.what());
    return std::nullopt;
  }
}

void WorkerClient::load(int check) {
  const bool is_users = !setup_.problem.op().manifest().empty();
  try {
    request_load(check);
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    if (is_users &&
        (kind == ErrorKind::timeout || kind == ErrorKind::fault || kind == ErrorKind::launch)) {
      fail(ErrorKind::tuning,
           "the reference failed, so nothing can be checked. It is the default config unless "
           "\"reference\" names another kernel: {}",
           error.what());
    }
    if (kind != ErrorKind::timeout) throw;
    fail(ErrorKind::timeout, "cannot make the test data: {}. Use a smaller shape", error.what());
  }
}

Verdict WorkerClient::verify(const Config& config, int check) {
  return to_verdict(
      ask({{"do", "verify"}, {"config", to_json(config)}, {"check", check}}, setup_.timeout));
}

Evaluation WorkerClient::evaluate(const Config& config, const std::string& stage, double best_us) {
  const Json reply = ask({{"do", "evaluate"},
                          {"config", to_json(config)},
                          {"check", 0},
                          {"stage", stage},
                          {"best_us", std::min(best_us, std::numeric_limits<double>::max())}},
                         setup_.timeout);
  return {to_verdict(reply), reply.value("time_us", 0.0), reply.value("spread", 0.0),
          reply.value("stages", StageTimes())};
}

RaceTimes WorkerClient::race(const std::vector<Config>& configs, Seconds duration) {
  Json listed = Json::array();
  for (const Config& config : configs) listed.push_back(to_json(config));
  // Each has shown that it can run three times within the time-out.
  const double runs = (kMostLateRounds + 1) * static_cast<double>(configs.size());
  const Seconds limit = Seconds(1) + runs / 3 * setup_.timeout;
  return ask({{"do", "race"}, {"configs", listed}, {"seconds", duration.count()}}, limit)["times"];
}

bool WorkerClient::is_device_busy() { return ask({{"do", "probe"}}, kSetupLimit)["busy"]; }

std::optional<Ceilings> WorkerClient::ceilings() {
  static std::mutex mutex;
  static std::map<std::string, Ceilings> known;
  const std::lock_guard lock(mutex);
  Ceilings& ceilings = known[describe_device(setup_.device).key()];
  if (ceilings.bytes_per_us == 0) {
    const Json reply = ask({{"do", "ceilings"}}, kSetupLimit);
    ceilings = {reply["bytes"], reply["flops"]};
  }
  return ceilings.bytes_per_us > 0 ? std::optional(ceilings) : std::nullopt;
}

}  // namespace hone
