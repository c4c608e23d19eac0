#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>
#include <functional>

#include "cli/commands.hpp"
#include "core/text.hpp"
#include "hone/error.hpp"
#include "templates/builtin_ops.hpp"
#include "tuner/worker.hpp"

namespace hone::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "hone " HONE_VERSION);
    app_.footer(
        "Start with:  hone tune trimul --shape n=512,dim=128,hidden=128\n"
        "Exit status: 0 done, 1 the work failed, 2 bad usage or input.");
    add_json(command(app_, "devices", "List the GPUs, compilers and libraries, and what is missing",
                     show_devices));
    CLI::App& ops = command(app_, "ops", "List the ops, or describe one", show_ops);
    ops.add_option("op", options_.ops, "An op to describe");
    add_json(ops);
    add_tune();
    add_bench();
    add_compile();
    add_cache();
    command(app_, "worker", "", [](const Options&) {
      return serve_as_worker(builtin_ops());
    }).group("");
  }

  int run(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      std::fprintf(stderr, "hone: %s. %s\n", error.what(), hint(count, words).c_str());
      return kBadInput;
    }
    if (action_) return action_(options_);
    std::fputs(app_.help().c_str(), stderr);
    return kBadInput;
  }

 private:
  using Action = std::function<int(const Options&)>;

  CLI::App& command(CLI::App& parent, const char* name, const char* summary, Action action) {
    CLI::App& added = *parent.add_subcommand(name, summary);
    parent.require_subcommand(0, 1);
    added.footer("");
    added.callback([this, action = std::move(action)] { action_ = action; });
    return added;
  }

  std::string hint(int count, char** words) {
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    if (!chosen.empty()) return "See `hone " + chosen.front()->get_name() + " --help`";
    std::vector<std::string> names;
    for (const CLI::App* known : app_.get_subcommands([](CLI::App*) { return true; })) {
      if (!known->get_group().empty()) names.push_back(known->get_name());
    }
    return suggest(count > 1 ? words[1] : "", names);
  }

  void add_json(CLI::App& command) {
    command.add_flag("--json", options_.json, "Print one JSON object");
  }

  void add_shapes(CLI::App& command) {
    command
        .add_option("--shape", options_.shapes,
                    "Such as batch=1,n=512,dim=128,hidden=128. Repeatable. With --suite, one that "
                    "has no size, such as accuracy=fast, varies the suite")
        ->type_name("FIELDS")
        ->allow_extra_args(false);
  }

  void add_problems(CLI::App& command, const char* about_ops) {
    command.add_option("op", options_.ops, about_ops);
    add_shapes(command);
    command
        .add_option(
            "--suite", options_.suite,
            "A set of shapes from `hone ops OP`. With no --shape: standard, or small on the host")
        ->type_name("NAME");
    add_json(command);
  }

  void add_device(CLI::App& command, const char* about) {
    command.add_option("--device", options_.device, about)->type_name("cuda:N|host");
  }

  void add_cache_file(CLI::App& command) {
    command
        .add_option("--cache", options_.cache, "Default: $HONE_CACHE, else ~/.cache/hone/cache.db")
        ->type_name("FILE")
        ->check([](const std::string& path) {
          std::error_code ignored;
          return std::filesystem::is_directory(path, ignored)
                     ? path + " is a folder, and the cache is a file"
                     : "";
        });
  }

  void add_config(CLI::App& command, const char* about) {
    command.add_option("--config", options_.config, about)->type_name("NAME=VALUE,..");
  }

  void add_tune() {
    CLI::App& tuning =
        command(app_, "tune", "Find the fastest correct config for each shape, and store it", tune);
    add_problems(tuning, "The ops to tune. Default: all of them, on every GPU");
    add_device(tuning,
               "Default: the first GPU. host is the CPU: it checks kernels and is not fast");
    add_cache_file(tuning);
    tuning.add_option("--budget", options_.budget, "For each shape, as 500ms, 60s or 2m")
        ->type_name("TIME")
        ->capture_default_str();
    tuning
        .add_option("--evaluations", options_.evaluations,
                    "At most this many candidates for each shape")
        ->type_name("N");
    tuning.add_option("--timeout", options_.timeout, "For each candidate")
        ->type_name("TIME")
        ->capture_default_str();
    tuning.footer(
        "Examples:\n  hone tune trimul --suite standard\n  hone tune trimul --suite small --device "
        "host");
  }

  void add_bench() {
    CLI::App& timing = command(
        app_, "bench", "Check, then time: chosen config, default, library baseline, floor", bench);
    add_problems(timing, "The ops to time. Default: all of them");
    add_device(timing, "Default: the first GPU");
    add_cache_file(timing);
    add_config(timing, "Time this config and not the one that dispatch would choose");
    timing.add_flag("--no-baselines", options_.no_baselines,
                    "Leave out the libraries, which can be slow");
  }

  void add_compile() {
    CLI::App& compiling =
        command(app_, "compile", "Compile an op's kernels and report their resources; needs no GPU",
                compile);
    add_problems(compiling, "The op");
    compiling
        .add_option("--arch", options_.arch, "sm_80 to sm_121, or host. Default: the first GPU's")
        ->type_name("TARGET");
    add_device(compiling, "Take the architecture from this device");
    add_config(compiling, "Changes to the default config");
    compiling
        .add_option("--emit", options_.emit,
                    "Print this, for the first shape, in place of the report")
        ->check(CLI::IsMember({"ptx", "cubin", "plan"}));
    compiling.add_option("--kernel", options_.kernel, "With --emit ptx or cubin: only this kernel")
        ->type_name("NAME");
    compiling
        .add_option("-o,--output", options_.output,
                    "With --emit ptx or cubin: write a file for each kernel here")
        ->type_name("FOLDER");
    compiling.footer(
        "Example:\n  hone compile trimul --arch sm_90a --shape n=512,dim=128,hidden=128 --emit "
        "plan");
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "Look into the cache");
    cache.footer("");
    for (CLI::App* view :
         {&command(cache, "list", "List the tuned results", list_cache),
          &command(cache, "show", "Show results with their ranked trials", show_cache)}) {
      view->add_option("op", options_.ops, "Only these ops");
      add_shapes(*view);
      view->get_option("--shape")->description(
          "Only results with these fields, such as n=512. Repeatable");
      add_device(*view, "Only results for this kind of device");
      add_cache_file(*view);
      add_json(*view);
    }
  }

  CLI::App app_{"hone specialises GPU kernels at run time, tunes them and dispatches to the best.",
                "hone"};
  Options options_;
  Action action_;
};

}  // namespace
}  // namespace hone::cli

int main(int count, char** words) {
  using namespace hone::cli;
  try {
    const int status = CommandLine().run(count, words);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    std::perror("hone: cannot write the output");
    return kWorkFailed;
  } catch (const hone::Error& error) {
    std::fprintf(stderr, "hone: %s\n", error.what());
    return error.kind() == hone::ErrorKind::invalid_argument ? kBadInput : kWorkFailed;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hone: %s\n", error.what());
    return kWorkFailed;
  }
}
