#pragma once

#include <fmt/format.h>

#include <map>
#include <string>

#include "hone/tune.hpp"
#include "system/deadline.hpp"

namespace hone {

/// Where a thread's wall time went.
class TimeLedger {
 public:
  /// Books the time until it is destroyed.
  class Entry {
   public:
    explicit Entry(Seconds& account) : account_(account) {}
    ~Entry() { account_ += elapsed_since(start_); }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    Seconds& account_;
    Clock::time_point start_ = Clock::now();
  };

  [[nodiscard]] Entry spend_on(const std::string& activity) {
    return Entry(accounts_.try_emplace(activity, 0).first->second);
  }

  /// "evaluate 1.20 s, race 0.41 s".
  std::string to_string() const {
    std::string text;
    for (const auto& [activity, time] : accounts_)
      text += fmt::format("{}{} {:.2f} s", text.empty() ? "" : ", ", activity, time.count());
    return text;
  }

 private:
  std::map<std::string, Seconds> accounts_;
};

}  // namespace hone
