// The commands, apart from how their options are parsed. Each returns its exit status.
#pragma once

#include <cstdint>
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
  std::vector<std::string> shape_files;
  std::string suite;
  bool takes_example = false;  ///< For an op with no suites, when no shape is given.
  std::string device;
  std::string cache;
  bool json = false;

  std::string budget = "20s";
  std::string timeout = "10s";
  std::optional<int> evaluations;
  std::string strategy = "guided";
  std::uint64_t seed = 0;
  std::string shard;
  bool misses = false;
  bool ranges = false;
  bool stale = false;
  std::string t4;

  std::string config;
  bool no_baselines = false;
  bool overhead = false;
  std::string against;
  std::string slack = "5%";

  std::string arch;
  std::string emit;
  std::string kernel;
  std::string output;

  std::vector<std::string> files;
  bool csv = false;
  std::string format = "json";
  bool binaries = false;
  std::string older_than;
  std::string max_size;
  bool dry_run = false;
};

int show_devices(const Options& options);
int show_ops(const Options& options);
int tune(const Options& options);
int bench(const Options& options);
int compile(const Options& options);
int replay(const Options& options);
int list_cache(const Options& options);
int show_cache(const Options& options);
int explain_choice(const Options& options);
int write_report(const Options& options);
int export_cache(const Options& options);
int import_cache(const Options& options);
int verify(const Options& options);
int prune(const Options& options);

}  // namespace hone::cli
