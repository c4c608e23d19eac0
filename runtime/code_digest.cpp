#include "runtime/code_digest.hpp"

#include <fmt/ranges.h>

#include <map>

#include "compiler/cubin.hpp"
#include "core/hash.hpp"
#include "core/scalars.hpp"

namespace hone {
namespace {

/// Stored digests are of this text, so any change to it makes their results stale.
struct WorkText {
  std::string operator()(const Ref& ref) const {
    return fmt::format("{}+{}", ref.operand, ref.offset);
  }

  std::string operator()(const Literal& literal) const {
    return fmt::format("{} {}", to_string(literal.type),
                       to_string(value_of(literal.type, literal.value)));
  }

  std::string operator()(const ScalarOperand& scalar) const {
    return fmt::format("scalar {}", scalar.operand);
  }

  std::string operator()(const TensorMap& map) const {
    return fmt::format("map {} {} {} {} {} {}", (*this)(map.base), to_string(map.type),
                       fmt::join(map.extents, "x"), fmt::join(map.stride_bytes, "x"),
                       fmt::join(map.box, "x"), map.swizzle_bytes);
  }

  std::string operator()(const Launch& launch) const {
    std::string text =
        fmt::format("launch {} {} {}", launch.shared_bytes, launch.persistent, launch.dependent);
    if (launch.cooperative) text += " cooperative";
    for (const Dim3& size : {launch.grid, launch.block, launch.cluster})
      text += fmt::format(" {}x{}x{}", size.x, size.y, size.z);
    for (const KernelArgument& argument : launch.arguments)
      text += ", " + std::visit(*this, argument);
    for (const StructArgument& members : launch.structs)
      text += fmt::format(", struct {} {}", members.first, fmt::join(members.offsets, " "));
    for (const VariableFill& fill : launch.fills)
      text += fmt::format(", fill {} {}", (*this)(fill.source), fill.bytes);
    return text;
  }

  std::string operator()(const Gemm& gemm) const {
    std::string text = fmt::format("gemm {}x{}x{}x{} {} {} {} {} {} {}", gemm.batch, gemm.m, gemm.n,
                                   gemm.k, gemm.alpha, gemm.beta, gemm.allow_tf32, gemm.algorithm,
                                   (*this)(gemm.scratch), gemm.scratch_bytes);
    for (const Matrices& each : {gemm.a, gemm.b, gemm.c}) {
      text += fmt::format(", {} {} {} {} {}", (*this)(each.data), to_string(each.type),
                          each.row_stride, each.batch_stride, each.transposed);
    }
    return text;
  }

  std::string operator()(const LibraryCall& call) const { return call.library; }
};

}  // namespace

std::string steps_text(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps())
    text +=
        fmt::format("{} after {}\n", std::visit(WorkText(), step.work), fmt::join(step.after, " "));
  return text;
}

std::string code_digest(const Plan& plan, KernelStore& kernels) {
  std::string text = steps_text(plan);
  // A model launches the same few kernels hundreds of times.
  std::map<const Binary*, std::string> digests;
  for (const auto& binary : kernels.get_all(plan.kernels())) {
    std::string& known = digests[binary.get()];
    if (known.empty()) known = machine_code_digest(*binary);
    text += known;
  }
  return digest(text);
}

}  // namespace hone
