#include "cli/plan_json.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/scalars.hpp"

namespace hone::cli {
namespace {

class PlanPrinter {
 public:
  PlanPrinter(const Plan& plan, const std::vector<Operand>& operands)
      : plan_(plan), operands_(operands) {}

  Json operator()(const Ref& ref) const {
    if (ref.operand != Ref::kWorkspace)
      return offset_name(operands_.at(ref.operand).name, ref.offset);
    for (const Plan::Region& region : plan_.regions()) {
      if (ref.offset < region.offset + region.bytes) {
        return offset_name(fmt::format("workspace[{}]", region.name), ref.offset - region.offset);
      }
    }
    return offset_name("workspace", ref.offset);
  }

  Json operator()(const Literal& literal) const {
    return to_json(value_of(literal.type, literal.value));
  }

  Json operator()(const ScalarOperand& scalar) const { return operands_.at(scalar.operand).name; }

  Json operator()(const TensorMap& map) const {
    return {{"tensor_map", (*this)(map.base)},
            {"type", to_string(map.type)},
            {"extents", map.extents},
            {"stride_bytes", map.stride_bytes},
            {"box", map.box},
            {"swizzle_bytes", map.swizzle_bytes}};
  }

  Json operator()(const Launch& launch) const {
    const auto size = [](const Dim3& dims) {
      return fmt::format("{}x{}x{}", dims.x, dims.y, dims.z);
    };
    Json arguments = Json::array();
    for (const KernelArgument& argument : launch.arguments)
      arguments.push_back(std::visit(*this, argument));
    Json variables = Json::object();
    for (std::size_t i = 0; i < launch.fills.size(); ++i)
      variables[launch.kernel.variables[i]] = (*this)(launch.fills[i].source);
    return {{"kernel", launch.kernel.symbol()},
            {"file", launch.kernel.file},
            {"constants", to_json(launch.kernel.constants)},
            {"options", launch.kernel.options},
            {"grid", size(launch.grid)},
            {"block", size(launch.block)},
            {"cluster", size(launch.cluster)},
            {"shared_bytes", launch.shared_bytes},
            {"persistent", launch.persistent},
            {"dependent", launch.dependent},
            {"cooperative", launch.cooperative},
            {"arguments", arguments},
            {"variables", variables}};
  }

  Json operator()(const Gemm& gemm) const {
    const auto matrices = [&](const Matrices& m) {
      return Json{{"data", (*this)(m.data)},
                  {"type", to_string(m.type)},
                  {"row_stride", m.row_stride},
                  {"batch_stride", m.batch_stride},
                  {"transposed", m.transposed}};
    };
    return {{"gemm", {{"m", gemm.m}, {"n", gemm.n}, {"k", gemm.k}, {"batch", gemm.batch}}},
            {"a", matrices(gemm.a)},
            {"b", matrices(gemm.b)},
            {"c", matrices(gemm.c)},
            {"alpha", gemm.alpha},
            {"beta", gemm.beta},
            {"algorithm", gemm.algorithm}};
  }

  Json operator()(const LibraryCall& call) const { return {{"library", call.library}}; }

 private:
  static std::string offset_name(const std::string& base, i64 offset) {
    return offset == 0 ? base : fmt::format("{} + {}", base, offset);
  }

  const Plan& plan_;
  const std::vector<Operand>& operands_;
};

}  // namespace

Json plan_json(const Plan& plan, const std::vector<Operand>& operands) {
  Json regions = Json::array();
  for (const Plan::Region& region : plan.regions()) {
    regions.push_back({{"name", region.name}, {"offset", region.offset}, {"bytes", region.bytes}});
  }
  Json steps = Json::array();
  for (const Step& step : plan.steps()) {
    Json json = {{"stage", step.stage}, {"after", step.after}};
    json.update(std::visit(PlanPrinter(plan, operands), step.work));
    steps.push_back(std::move(json));
  }
  return {{"workspace_bytes", plan.workspace_bytes()}, {"workspace", regions}, {"steps", steps}};
}

}  // namespace hone::cli
