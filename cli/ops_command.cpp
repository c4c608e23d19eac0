#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/request.hpp"

namespace hone::cli {
namespace {

// Operands and parameters depend on the problem and the device, so they are shown for an example.
constexpr std::string_view kExampleTarget = "sm_90a";

std::string default_of(const Field& field) {
  if (field.kind == Field::Kind::choice) return field.choices.front();
  if (field.default_factor != 1)
    return fmt::format("{} * {}", field.default_factor, field.default_field);
  return field.default_value ? fmt::to_string(*field.default_value) : field.default_field;
}

Json op_json(const Op& op) {
  const Problem problem = op.example();
  const DeviceInfo device = DeviceInfo::typical(kExampleTarget);
  const Space space = op.space(problem, device);
  Json json = {{"name", op.name()}, {"summary", op.summary()}};
  for (const Field& field : op.fields()) {
    json["fields"].push_back({{"name", field.name},
                              {"description", field.description},
                              {"values", field.legal_values()},
                              {"default", default_of(field)},
                              {"compiled_in", field.kind == Field::Kind::constant}});
  }
  for (const Operand& operand : op.operands(problem)) {
    json["operands"].push_back({{"name", operand.name},
                                {"role", to_string(operand.role)},
                                {"type", to_string(operand.type)},
                                {"optional", operand.optional}});
  }
  for (const Parameter& parameter : space.parameters) {
    Json values = Json::array();
    for (const Value& value : parameter.values) values.push_back(to_json(value));
    json["parameters"].push_back({{"name", parameter.name},
                                  {"stage", parameter.stage},
                                  {"description", parameter.description},
                                  {"values", values},
                                  {"affects_accuracy", parameter.affects_accuracy}});
  }
  for (const Constraint& rule : space.constraints) json["constraints"].push_back(rule.description);
  for (const Suite& suite : op.suites()) {
    for (const Problem& member : op.suite(suite.name))
      json["suites"][suite.name].push_back(to_json(member.values()));
    if (!suite.weights.empty()) json["suite_weights"][suite.name] = suite.weights;
  }
  return json;
}

void print_fields(const Op& op) {
  Table table({"field", "values", "default", "meaning"});
  for (const Field& field : op.fields()) {
    const bool is_constant = field.kind == Field::Kind::constant;
    table.add({field.name, field.legal_values(), default_of(field),
               field.description + (is_constant        ? " (compiled in)"
                                    : field.is_ignored ? " (not used)"
                                                       : "")});
  }
  table.print();
}

void print_operands(const Problem& problem) {
  Table table({"operand", "role", "type", "extents"});
  for (const Operand& operand : problem.op().operands(problem)) {
    table.add({operand.name,
               fmt::format("{}{}", to_string(operand.role), operand.optional ? ", optional" : ""),
               std::string(to_string(operand.type)),
               fmt::format("[{}]", fmt::join(operand.extents, ", "))});
  }
  table.print();
}

void print_parameters(const Problem& problem) {
  const DeviceInfo device = DeviceInfo::typical(kExampleTarget);
  const Space space = problem.op().space(problem, device);
  const Config defaults = problem.op().default_config(problem, device);
  Table table({"parameter", "stage", "values", "default", "meaning"});
  for (const Parameter& parameter : space.parameters) {
    std::vector<std::string> values;
    for (const Value& value : parameter.values) values.push_back(to_string(value));
    table.add({parameter.name, parameter.stage.empty() ? "all" : parameter.stage,
               fmt::format("{}", fmt::join(values, " ")), to_string(defaults.at(parameter.name)),
               parameter.description + (parameter.affects_accuracy ? " (affects accuracy)" : "")});
  }
  table.print();
  for (const Constraint& rule : space.constraints) fmt::print("rule: {}\n", rule.description);
}

void describe(const Op& op) {
  const Problem problem = op.example();
  fmt::print("{}: {}\n\n", op.name(), op.summary());
  print_fields(op);
  fmt::print("\nFor {} on {}:\n\n", brief_shape(problem), kExampleTarget);
  print_operands(problem);
  fmt::print("\n");
  print_parameters(problem);
  for (const Suite& suite : op.suites()) {
    fmt::print("\nsuite {}:\n  {}\n", suite.name, fmt::join(suite.shapes, "\n  "));
  }
}

void list(const std::vector<const Op*>& ops) {
  Table table({"op", "fields", "suites", "what it is"});
  for (const Op* op : ops) {
    std::vector<std::string> fields;
    std::vector<std::string> suites;
    for (const Field& field : op->fields()) fields.push_back(field.name);
    for (const Suite& suite : op->suites()) suites.push_back(suite.name);
    table.add({op->name(), fmt::format("{}", fmt::join(fields, ",")),
               fmt::format("{}", fmt::join(suites, ",")), op->summary()});
  }
  table.print();
  fmt::print("\n`hone ops OP` shows an op's fields, operands, parameters and suites.\n");
}

}  // namespace

int show_ops(const Options& options) {
  const std::vector<const Op*> ops = requested_ops(options);
  if (options.json) {
    Json all = Json::array();
    for (const Op* op : ops) all.push_back(op_json(*op));
    print_json({{"ops", all}});
  } else if (options.ops.empty()) {
    list(ops);
  } else {
    for (const Op* op : ops) describe(*op);
  }
  return kDone;
}

}  // namespace hone::cli
