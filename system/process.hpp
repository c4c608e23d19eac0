#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "system/deadline.hpp"
#include "system/files.hpp"

namespace hone {

/// Lines of text over a socket.
class Channel {
 public:
  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  /// False if the other side has gone.
  bool send_line(std::string_view line) const;
  /// Nothing if the deadline passes or the other side goes first; closed() tells which.
  std::optional<std::string> receive_line(const Deadline& deadline);
  bool closed() const { return closed_; }

 private:
  Descriptor socket_;
  std::string received_;
  bool closed_ = false;
};

/// A spawned program. It leads a process group, so that a Ctrl-C reaches only us and so that
/// ending it ends its children too. No shell is involved.
class Process {
 public:
  /// The descriptor on which a child with Link::side_channel finds its end.
  static constexpr int kSideChannel = 3;

  enum class Link {
    output,        ///< The channel carries its standard output and error.
    side_channel,  ///< Its output goes to our standard error.
  };

  /// `variables` are NAME=VALUE settings on top of our environment.
  Process(const std::vector<std::string>& command, Link link,
          const std::vector<std::string>& variables = {});
  ~Process() { end(); }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// From now on children stay in this process's group, so that whoever ends it ends them too.
  static void keep_children_in_own_group();

  Channel& channel() { return channel_; }

  /// Kills it if it still runs, and returns its wait status.
  int end();
  /// As end(), once it has exited by itself or the deadline has passed.
  int wait(const Deadline& deadline);

 private:
  pid_t id_ = 0;
  int status_ = 0;
  Channel channel_;
};

/// "exit status 1" or "signal 11 (Segmentation fault)".
std::string describe_wait_status(int status);

struct ProgramOutput {
  int status = 0;  ///< As from waitpid.
  std::string text;
  bool timed_out = false;
};

ProgramOutput run_program(const std::vector<std::string>& command, const Deadline& deadline = {},
                          const std::vector<std::string>& variables = {});

}  // namespace hone
