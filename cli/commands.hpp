// The commands, apart from how their options are parsed. Each returns its exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hone::cli {

constexpr int kDone = 0;
constexpr int kWorkFailed = 1;
constexpr int kBadInput = 2;

/// What the user typed. A command reads only the options that it offers.
struct Options {
  std::vector<std::string> ops;
  std::vector<std::string> shapes;
  std::string suite;
  std::string device;
  std::string cache;
  bool json = false;

  std::string budget = "20s";
  std::string timeout = "10s";
  std::optional<int> evaluations;

  std::string config;
  bool no_baselines = false;
  std::string arch;
  std::string emit;
  std::string kernel;
  std::string output;
};

int show_devices(const Options& options);
int show_ops(const Options& options);
int tune(const Options& options);
int bench(const Options& options);
int compile(const Options& options);
int list_cache(const Options& options);
int show_cache(const Options& options);

}  // namespace hone::cli
