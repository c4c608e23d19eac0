#include "system/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "core/fail.hpp"

namespace hone {
namespace {

constexpr int kPollMilliseconds = 20;

std::atomic<bool> children_lead_groups = true;

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& settings) {
  std::vector<std::string> all = settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    const auto replaces = [&](const std::string& setting) { return setting.starts_with(name); };
    if (std::none_of(settings.begin(), settings.end(), replaces)) all.emplace_back(inherited);
  }
  return all;
}

}  // namespace

bool Channel::send_line(std::string_view line) const {
  const std::string whole = std::string(line) + '\n';
  for (std::string_view rest = whole; !rest.empty();) {
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

std::optional<std::string> Channel::receive_line(const Deadline& deadline) {
  while (true) {
    const std::size_t end = received_.find('\n');
    if (end != std::string::npos) {
      std::string line = received_.substr(0, end);
      received_.erase(0, end + 1);
      return line;
    }
    if (closed_ && !received_.empty()) return std::exchange(received_, {});
    if (closed_ || deadline.passed()) return std::nullopt;

    pollfd request{.fd = socket_.get(), .events = POLLIN, .revents = 0};
    if (poll(&request, 1, kPollMilliseconds) <= 0) continue;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(socket_.get(), bytes.data(), bytes.size());
    if (count > 0) received_.append(bytes.data(), count);
    closed_ = count == 0 || (count < 0 && errno != EINTR);
  }
}

Process::Process(const std::vector<std::string>& command, Link link,
                 const std::vector<std::string>& variables) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(ErrorKind::unavailable, "cannot start {}: {}", command.front(), last_system_error());
  }
  channel_ = Channel(Descriptor(ends[0]));
  const Descriptor theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (link == Link::output) {
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDERR_FILENO);
  } else {
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), kSideChannel);
  }
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (children_lead_groups) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  const std::vector<std::string> settings = environment_with(variables);
  errno = posix_spawn(&id_, command.front().c_str(), &actions, &attributes,
                      c_strings(command).data(), c_strings(settings).data());
  const std::string error = errno == 0 ? "" : last_system_error();
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (!error.empty()) fail(ErrorKind::unavailable, "cannot start {}: {}", command.front(), error);
}

void Process::keep_children_in_own_group() { children_lead_groups = false; }

int Process::end() {
  if (id_ == 0) return status_;
  kill(children_lead_groups ? -id_ : id_, SIGKILL);
  while (waitpid(id_, &status_, 0) < 0 && errno == EINTR) continue;
  id_ = 0;
  return status_;
}

int Process::wait(const Deadline& deadline) {
  // It is left unreaped, so that end() cannot signal a group whose number has been reused.
  siginfo_t info{};
  while (id_ != 0 && waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid == 0 && !deadline.passed()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return end();
}

std::string describe_wait_status(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  return fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

ProgramOutput run_program(const std::vector<std::string>& command, const Deadline& deadline,
                          const std::vector<std::string>& variables) {
  Process process(command, Process::Link::output, variables);
  ProgramOutput output;
  while (const auto line = process.channel().receive_line(deadline)) output.text += *line + '\n';
  output.timed_out = !process.channel().closed();
  output.status = process.wait(deadline);
  return output;
}

}  // namespace hone
