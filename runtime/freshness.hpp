#pragma once

#include "runtime/kernel_store.hpp"

namespace hone {

/// Tells whether results are still what today's sources and libraries would give.
struct Freshness {
  DeviceInfo device;
  /// Nothing where there is none, or it is not to be used. The libraries then do not count.
  std::optional<std::string> compiler;
  /// It is called only for a plan that has a GEMM. It gives nothing if the library is missing.
  std::function<std::optional<std::string>()> gemm_library;
  /// Gives the machine code that tells whether an edit of the sources changed anything.
  KernelStore* kernels = nullptr;

  /// What a result for this config would be tuned with here and now.
  Provenance provenance(const Problem& problem, const Config& config) const;

  /// Result::code. Users' kernels have none, since their checks and coverage also follow from their
  /// sources. Nor has the host device, whose binaries hold line numbers.
  std::string code(const Problem& problem, const Config& config) const;

  /// Nothing if it is fresh. After a change of its sources, this compiles its kernels.
  std::optional<std::string> why_stale(const Problem& problem, const Result& result) const;
  /// A range is as stale as any of its members.
  std::optional<std::string> why_stale(const Op& op, const Range& range) const;
};

/// For a device that need not be open, or even present.
Freshness freshness_for(const DeviceInfo& device, std::optional<std::string> compiler,
                        KernelStore* kernels = nullptr);

}  // namespace hone
