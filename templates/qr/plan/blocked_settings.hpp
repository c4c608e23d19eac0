#pragma once

#include "hone/op/steps.hpp"
#include "templates/qr/kernels/blocked/layout.hpp"
#include "templates/qr/plan/view.hpp"

namespace hone::qr_op {

/// What multiplies for a block that is wider than a panel.
enum class Update { mma, wgmma, cublas };

/// What replaces a panel. `v` has its ones and zeros.
enum class PanelResult { v, q, nothing };

/// A config of the blocked method, as the parts of its plan read it.
struct BlockedSettings {
  DType type;
  int block;
  int warps;
  int tile_n;
  Update update;
  bool has_tail;
  bool tries_cholesky;
  int sm_count;

  /// Of a kernel in kernels/blocked/.
  Launch launch(const std::string& file, const char* entry, i64 blocks, int threads,
                std::vector<KernelArgument> arguments, Config constants = {}) const {
    constants["REAL"] = type_constant(type);
    return {.kernel = {template_sources(), "qr/kernels/blocked/" + file, qr_entry(entry),
                       std::move(constants)},
            .grid = {blocks},
            .block = {threads},
            .arguments = std::move(arguments)};
  }
};

}  // namespace hone::qr_op
