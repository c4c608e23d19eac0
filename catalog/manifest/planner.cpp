#include "catalog/manifest/planner.hpp"

#include <algorithm>

#include "catalog/manifest/user_sources.hpp"
#include "core/fail.hpp"
#include "core/scalars.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

constexpr i64 kMostElements = i64{1} << 44;

}  // namespace

long double Planner::number(const Number& number) const {
  if (const auto* expression = std::get_if<Expression>(&number))
    return (*expression)(shape_, config_);
  return std::get<double>(number);
}

i64 Planner::count(const Expression& expression) const {
  const i64 value = expression(shape_, config_);
  if (value < 0 || value > kMostElements) {
    reject("{}: {} is {} with {} {}, and must be from 0 to 2^44", expression.where(),
           quote(expression.text()), value, to_string(shape_), to_string(config_));
  }
  return value;
}

std::vector<i64> Planner::extents(const Variable& array) const {
  std::vector<i64> all;
  double product = 1;
  for (const Expression& extent : array.extents)
    product *= static_cast<double>(all.emplace_back(count(extent)));
  if (product > kMostElements)
    reject("{}: its size overflows 2^44 elements with {}", array.where, to_string(shape_));
  if (array.format != nullptr && array.format->parts > 1) all.push_back(array.format->parts);
  return all;
}

i64 Planner::elements(const Variable& array) const { return elements_in(extents(array)); }

Argument Planner::scalar(const Variable& scalar) const {
  const long double value = number(scalar.value);
  const std::optional<std::uint64_t> bits = bits_as(scalar.type, value);
  if (!bits)
    reject("{}: {} is not an integer, or overflows {}. Use another type", scalar.where,
           static_cast<double>(value), to_string(scalar.type));
  return Argument::scalar(*bits);
}

Dim3 Planner::dimensions(const std::vector<Expression>& sides) const {
  const auto side = [&](std::size_t axis) { return axis < sides.size() ? count(sides[axis]) : 1; };
  return {side(0), side(1), side(2)};
}

Ref Planner::address(const Variable& array, Plan& plan, Scratch& scratch) const {
  if (array.operand) return {*array.operand};
  const auto [entry, is_new] = scratch.try_emplace(array.name);
  if (is_new) entry->second = plan.reserve(array.name, elements(array) * size_of(array.type));
  return entry->second;
}

TensorMap Planner::tensor_map(const Variable& array, Ref base, i64 elements) const {
  const Mapping& mapping = *array.mapping;
  TensorMap map{base, array.type, {}, {}, {}, mapping.swizzle_bytes};
  const auto require = [&](bool holds, const std::string& rule) {
    if (!holds)
      reject("{}: {}, with {} {}", array.where, rule, to_string(shape_), to_string(config_));
  };
  for (const Expression& side : mapping.box) {
    const i64 length = count(side);
    require(length >= 1 && length <= 256,
            fmt::format("a side of the box must be from 1 to 256, and is {}", length));
    map.box.push_back(static_cast<int>(length));
  }
  std::ranges::reverse(map.box);
  double dense_stride = 1;
  double last = 0;
  for (std::size_t axis = mapping.extents.size(); axis-- > 0;) {
    const i64 extent = map.extents.emplace_back(count(mapping.extents[axis]));
    require(extent > 0, fmt::format("TMA cannot describe {}, which is empty", array.name));
    const double stride =
        mapping.strides.empty() ? dense_stride : static_cast<double>(count(mapping.strides[axis]));
    dense_stride *= static_cast<double>(extent);
    last += stride * static_cast<double>(extent - 1);
    require(last < static_cast<double>(elements),
            fmt::format("the map reaches past the {} elements of {}", elements, array.name));
    if (map.extents.size() == 1) {
      require(stride == 1, "the last stride must be 1");
      continue;
    }
    const i64 bytes = map.stride_bytes.emplace_back(static_cast<i64>(stride) * size_of(array.type));
    require(bytes % 16 == 0, fmt::format("a row of {} must be a multiple of 16 bytes, and is {}",
                                         array.name, bytes));
  }
  const int box_bytes = map.box.front() * size_of(array.type);
  require(box_bytes % 16 == 0,
          fmt::format("a row of the box must be a multiple of 16 bytes, and is {}", box_bytes));
  require(map.swizzle_bytes == 0 || box_bytes <= map.swizzle_bytes,
          fmt::format("a row of the box must fit the swizzle's {} bytes, and is {}",
                      map.swizzle_bytes, box_bytes));
  return map;
}

std::optional<Launch> Planner::launch(const KernelCall& call, const Planner& whole, Plan& plan,
                                      Scratch& scratch) const {
  if (call.condition && (*call.condition)(shape_, config_) == 0) return std::nullopt;
  Config macros = config_;
  for (const auto& [name, constant] : manifest_.constants) {
    if (!call.constants.contains(name)) macros[name] = constant(shape_, config_);
  }
  Launch launch{.kernel = {manifest_.sources, call.file, substitute(call.entry, macros)},
                .grid = dimensions(call.grid),
                .block = dimensions(call.block),
                .cluster = dimensions(call.cluster),
                .persistent = call.persistent};
  const bool is_empty = std::any_of(shape_.begin(), shape_.end(),
                                    [](const auto& field) { return field.second == Value(0); });
  if (is_empty && std::min({launch.grid.x, launch.grid.y, launch.grid.z}) == 0) return std::nullopt;
  // The others would only cause compiles.
  std::erase_if(macros, [&](const auto& macro) {
    return std::find(call.macros.begin(), call.macros.end(), macro.first) == call.macros.end();
  });
  launch.kernel.constants = std::move(macros);
  launch.kernel.unfilled = call.unfilled;
  launch.kernel.needs_nvcc = call.needs_nvcc;
  launch.kernel.leading_headers = call.leading_headers;
  for (const Option& option : call.options)
    launch.kernel.options.push_back(option(shape_, config_));
  for (const Variable& constant : call.filled) {
    launch.kernel.variables.push_back(constant.symbol);
    launch.fills.push_back({{*constant.operand}, elements(constant) * size_of(constant.type)});
  }
  if (call.shared_bytes)
    launch.shared_bytes = static_cast<int>(std::min<i64>(count(*call.shared_bytes), 1 << 30));
  for (const Variable& argument : call.arguments) {
    if (const auto& member = argument.member) {
      if (member->is_first) launch.structs.push_back({launch.arguments.size()});
      launch.structs.back().offsets.push_back(member->offset);
    }
    if (argument.mapping) {
      launch.arguments.emplace_back(
          tensor_map(argument, whole.address(argument, plan, scratch), whole.elements(argument)));
    } else if (argument.role != Role::scalar) {
      launch.arguments.emplace_back(whole.address(argument, plan, scratch));
    } else if (argument.operand) {
      launch.arguments.emplace_back(ScalarOperand{*argument.operand});
    } else {
      launch.arguments.emplace_back(Literal(argument.type, scalar(argument)));
    }
  }
  return launch;
}

void Planner::add(const KernelCall& call, Plan& plan, Scratch& scratch) const {
  Planner step = *this;
  for (const auto& [name, constant] : call.constants)
    step.config_[name] = constant.value(shape_, config_);
  if (std::optional<Launch> made = step.launch(call, *this, plan, scratch))
    plan.add(call.stage, std::move(*made));
}

void Planner::add(const ClearCall& call, Plan& plan, Scratch& scratch) const {
  const i64 bytes = elements(call.array) * size_of(call.array.type);
  if (bytes == 0) return;
  const Ref start = address(call.array, plan, scratch);
  const bool has_whole_words = bytes % 4 == 0 && call.array.alignment >= 4;
  plan.add(call.stage, has_whole_words ? clear_step(start, bytes / 4)
                                       : fill_integers_step(start, DType::u8, bytes, 0, 0, 0));
}

void Planner::add(const GemmCall& call, Plan& plan, Scratch& scratch) const {
  constexpr i64 kGemmScratchBytes = 8 << 20;
  Gemm gemm{count(call.sizes[0]),
            count(call.sizes[1]),
            count(call.sizes[2]),
            count(call.sizes[3]),
            {},
            {},
            {},
            call.alpha,
            call.beta};
  const auto matrices = [&](std::size_t index, i64 rows, i64 columns) {
    const Variable& array = call.matrices[index];
    if (const double needed = static_cast<double>(gemm.batch) * static_cast<double>(rows) *
                              static_cast<double>(columns);
        needed > static_cast<double>(elements(array))) {
      reject("{}: {} has {} elements, and the GEMM needs {:.0f}", array.where, array.name,
             elements(array), needed);
    }
    const bool is_transposed = index < 2 && call.transposed.at(index);
    return Matrices{address(array, plan, scratch), array.type, is_transposed ? rows : columns,
                    rows * columns, is_transposed};
  };
  if (std::min({gemm.m, gemm.n, gemm.batch}) == 0) return;
  gemm.a = matrices(0, gemm.m, gemm.k);
  gemm.b = matrices(1, gemm.k, gemm.n);
  gemm.c = matrices(2, gemm.m, gemm.n);
  const auto [entry, is_new] = scratch.try_emplace("");
  if (is_new) entry->second = plan.reserve("cuBLAS", kGemmScratchBytes);
  gemm.scratch = entry->second;
  gemm.scratch_bytes = kGemmScratchBytes;
  plan.add(call.stage, gemm);
}

Plan Planner::plan(const Steps& steps) const {
  Plan plan;
  Scratch scratch;
  for (const auto& step : steps)
    std::visit([&](const auto& call) { add(call, plan, scratch); }, step);
  return plan;
}

}  // namespace hone::manifest
