#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <functional>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/text.hpp"
#include "hone/catalog.hpp"
#include "hone/error.hpp"
#include "templates/builtin_ops.hpp"
#include "tuner/worker.hpp"

namespace hone::cli {
namespace {

std::string example_problem() {
  const Op& op = *builtin_ops().all().front();
  return fmt::format("{} --shape {}", op.name(), brief_shape(op.example()));
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "hone " HONE_VERSION);
    app_.footer("Start with:  hone tune " + example_problem() +
                "\nExit status: 0 done, 1 the work failed, 2 bad usage or input.");
    add_json(command(app_, "devices", "List the GPUs, compilers and libraries, and what is missing",
                     show_devices));
    CLI::App& ops = command(app_, "ops", "List the ops, or describe one", show_ops);
    ops.add_option("op", options_.ops, "An op, or a kernel's manifest, to describe");
    add_json(ops);
    add_tune();
    add_bench();
    add_compile();
    add_replay();
    add_cache();
    command(app_, "worker", "", [](const Options&) { return serve_as_worker(find_op); }).group("");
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
        .add_option("--shapes", options_.shape_files, "A CSV or JSON file of shapes. Repeatable")
        ->type_name("FILE")
        ->allow_extra_args(false);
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

  void add_search(CLI::App& command, const char* about_evaluations) {
    command.add_option("--evaluations", options_.evaluations, about_evaluations)->type_name("N");
    command.add_option("--strategy", options_.strategy, "random and exhaustive are yardsticks")
        ->check(CLI::IsMember({"guided", "random", "exhaustive"}))
        ->capture_default_str();
    command.add_option("--seed", options_.seed, "Of the search's random choices")->type_name("S");
    command
        .add_option("--t4", options_.t4, "Also write the trials there, in the T4 results format")
        ->type_name("FILE");
  }

  void add_replay() {
    CLI::App& replaying = command(
        app_, "replay",
        "Run a search on the times in a Kernel Tuner cache file or a T4 results file", replay);
    replaying.add_option("file", options_.files, "It may be gzipped")->required()->expected(1);
    add_search(replaying, "Default: 400, or all for exhaustive");
    add_json(replaying);
  }

  void add_tune() {
    CLI::App& tuning =
        command(app_, "tune", "Find the fastest correct config for each shape, and store it", tune);
    add_problems(tuning, "Ops or kernel manifests. Default: all the built-in ops");
    add_device(tuning,
               "Default: all GPUs, sharing the work; or a list, as cuda:0,cuda:2. host is the CPU: "
               "it checks kernels and is not fast");
    add_cache_file(tuning);
    tuning.add_option("--budget", options_.budget, "For each shape or range, as 500ms, 60s or 2m")
        ->type_name("TIME")
        ->capture_default_str();
    add_search(tuning, "Try this many candidates for each shape, if the budget allows");
    tuning.add_flag("--misses", options_.misses,
                    "Tune the shapes that programs called untuned, most called first");
    tuning
        .add_flag("--ranges", options_.ranges,
                  "Tune the misses that differ only in their sizes as one range")
        ->needs("--misses");
    tuning.add_flag("--stale", options_.stale,
                    "Renew stale results from their best few trials, with no search");
    tuning.add_option("--shard", options_.shard, "Only part I of N of the shapes, for a job array")
        ->type_name("I/N");
    tuning.add_option("--timeout", options_.timeout, "For each candidate")
        ->type_name("TIME")
        ->capture_default_str();
    tuning.footer(fmt::format(
        "A size in --shape may be a range, as in n=64..4096.\n\n"
        "Examples:\n  hone tune {0} --suite standard\n  hone tune {0} --suite small --device host",
        builtin_ops().all().front()->name()));
  }

  void add_bench() {
    CLI::App& timing = command(
        app_, "bench", "Check, then time: chosen config, default, library baseline, roofline bound",
        bench);
    add_problems(timing, "Ops or kernel manifests. Default: all the built-in ops");
    add_device(timing, "Default: the first GPU");
    add_cache_file(timing);
    add_config(timing, "Time this config and not the one that dispatch would choose");
    timing.add_flag("--no-baselines", options_.no_baselines,
                    "Leave out the libraries, which can be slow");
    timing.add_flag("--overhead", options_.overhead,
                    "Also measure the host's time for a call, beside a bare launch");
    CLI::Option* against =
        timing
            .add_option("--against", options_.against,
                        "Fail if a shape is slower than in this output of bench --json")
            ->type_name("FILE");
    timing.add_option("--slack", options_.slack, "How much slower is no regression")
        ->type_name("PERCENT")
        ->capture_default_str()
        ->needs(against);
  }

  void add_compile() {
    CLI::App& compiling =
        command(app_, "compile",
                "Compile kernels into the cache and report their resources; needs no GPU", compile);
    add_problems(compiling, "Ops or kernel manifests. Default: all the built-in ops");
    add_cache_file(compiling);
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
    compiling.footer("Example:\n  hone compile " + example_problem() +
                     " --arch sm_90a --emit plan");
  }

  /// A command of `hone cache` that works on the results that pass its filters.
  CLI::App& filtered(CLI::App& cache, const char* name, const char* summary, Action action) {
    CLI::App& view = command(cache, name, summary, std::move(action));
    view.add_option("op", options_.ops, "Only these ops or manifests");
    add_shapes(view);
    view.get_option("--shape")->description(
        "Only results with these fields, such as n=512. Repeatable");
    view.add_option("--device", options_.device,
                    "Only this kind of device: cuda:N, or a part of its name")
        ->type_name("DEVICE");
    view.add_flag("--stale", options_.stale, "Only stale results");
    add_cache_file(view);
    return view;
  }

  void add_cache() {
    CLI::App& cache =
        *app_.add_subcommand("cache", "Look into the cache, move results, and tidy it");
    cache.footer("");
    CLI::App& listing = filtered(cache, "list", "List the tuned results", list_cache);
    add_json(listing);
    listing.add_flag("--csv", options_.csv, "Print CSV")->excludes("--json");
    listing
        .add_flag("--misses", options_.misses, "List instead the shapes that were called untuned")
        ->excludes("--stale");
    add_json(filtered(cache, "show", "Show results with their ranked trials, and why each lost",
                      show_cache));

    CLI::App& explaining =
        command(cache, "explain", "Say which config a call would get, and why", explain_choice);
    add_problems(explaining, "The op or manifest");
    explaining.get_option("op")->required();
    add_device(explaining, "Default: the first GPU");
    add_cache_file(explaining);

    filtered(cache, "report", "Write the results and their searches as one HTML page", write_report)
        .add_option("-o,--output", options_.output,
                    "Default: hone-report.html. - is standard output")
        ->type_name("FILE");
    add_upkeep(cache);
  }

  void add_upkeep(CLI::App& cache) {
    CLI::App& exporting = filtered(
        cache, "export", "Write results out, for another cache or another tool", export_cache);
    exporting
        .add_option("--format", options_.format,
                    "cache has the trials and every binary too; t4 is the trials")
        ->check(CLI::IsMember({"json", "cache", "t4"}))
        ->capture_default_str();
    exporting.add_option("-o,--output", options_.output, "Default: standard output")
        ->type_name("FILE");
    exporting.add_flag("--json", options_.json, "The default");

    CLI::App& importing =
        command(cache, "import", "Merge in exports or other caches, all or nothing", import_cache);
    importing
        .add_option("file", options_.files, "JSON from export, or a cache. - is standard input")
        ->required();
    importing.add_flag("--binaries", options_.binaries,
                       "Take compiled kernels too. They are code: trust their source");

    CLI::App& verifying =
        command(cache, "verify", "Check the file, its rows and its checksums", verify);

    CLI::App& pruning = command(cache, "prune", "Remove what is old, stale or too much", prune);
    pruning.add_option("--older-than", options_.older_than, "Such as 30d")->type_name("TIME");
    pruning.add_flag("--stale", options_.stale, "Stale results");
    pruning
        .add_option("--max-size", options_.max_size,
                    "Such as 500MB. The oldest binaries go first, then trials")
        ->type_name("SIZE");
    pruning.add_flag("--dry-run", options_.dry_run, "Only say what would go");
    for (CLI::App* each : {&importing, &verifying, &pruning}) {
      add_cache_file(*each);
      add_json(*each);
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
  // A limit on the size of files is then an error like a full disk, and leaves no draft behind.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = CommandLine().run(count, words);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    std::perror("hone: cannot write the output");
    return kWorkFailed;
  } catch (const hone::Error& error) {
    std::fprintf(stderr, "hone: %s\n", error.what());
    return error.kind() == hone::ErrorKind::invalid_argument ? kBadInput : kWorkFailed;
  } catch (const std::bad_alloc&) {
    std::fputs("hone: out of memory\n", stderr);
    return kWorkFailed;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hone: %s\n", error.what());
    return kWorkFailed;
  }
}
