#pragma once

#include <map>
#include <memory>
#include <optional>

#include "compiler/nvrtc_api.hpp"
#include "compiler/source_folder.hpp"
#include "system/deadline.hpp"

namespace hone {

/// A kernel's sources on disk, with the stand-ins for the standard library.
class NvrtcSources {
 public:
  NvrtcSources(const NvrtcApi& api, const Kernel& kernel);

  void add(const Kernel& kernel) { folder_.add(kernel, false); }

  const std::filesystem::path& path() const { return folder_.path(); }
  /// With which NVRTC finds them.
  const std::vector<std::string>& options() const { return options_; }

 private:
  SourceFolder folder_;
  std::vector<std::string> options_;
};

/// NVRTC uses a precompiled header only in the process that made it, and only while its sources lie
/// where they did. This keeps them there.
class PrecompiledHeaders {
 public:
  /// Null if the kernel gains nothing by it.
  const NvrtcSources* sources_for(const NvrtcApi& api, const Kernel& kernel);

 private:
  struct Kept {
    Kept(const NvrtcApi& api, const Kernel& kernel)
        : sources(api, kernel), options(kernel.options) {}

    NvrtcSources sources;
    std::vector<std::string> options;
  };

  /// By the tree and the headers, so that the steps of a manifest share one.
  std::map<std::pair<std::shared_ptr<const SourceTree>, std::vector<std::string>>, Kept> kept_;
};

/// A finished compile by NVRTC.
class NvrtcProgram {
 public:
  /// `precompiled` may be null.
  NvrtcProgram(const NvrtcApi& api, const Kernel& kernel, std::vector<std::string> options,
               const Deadline& deadline, PrecompiledHeaders* precompiled);

  std::string log() const;
  /// Of the kernel's entry, or of & and one of its variables.
  std::string lowered_name(const std::string& expression) const;
  std::string ptx() const;
  std::string cubin() const { return read(api_.get_cubin_size, api_.get_cubin); }

 private:
  struct Destroy {
    const NvrtcApi* api;
    void operator()(NvrtcApi::Program program) const { api->destroy_program(&program); }
  };

  /// Returns the options that its sources need.
  std::vector<std::string> create(const Kernel& kernel, PrecompiledHeaders* precompiled);
  void create(const std::string& stub, const std::string& name,
              const std::vector<const SourceTree::File*>& headers);
  std::string read(NvrtcApi::GetSize get_size, NvrtcApi::GetBytes get) const;
  void check(NvrtcApi::Result result) const;

  const NvrtcApi& api_;
  std::optional<NvrtcSources> sources_;
  std::unique_ptr<void, Destroy> program_;
};

}  // namespace hone
