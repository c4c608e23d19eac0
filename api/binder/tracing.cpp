#include "api/binder/inference.hpp"

namespace hone {

std::vector<TracedOutput> trace_call(const Signature& signature, const CallArguments& arguments) {
  const binder::Inference inference(signature, arguments);
  // Any legal sizes will do to get the options checked, spelt one way, and filled in.
  Config fields = inference.fields();
  for (const Field& field : signature.op->fields()) {
    if (inference.axes().contains(field.name)) fields[field.name] = field.min;
  }
  const Config values = Problem::unvalidated(*signature.op, shape_of(fields)).values();

  const auto formula_of = [&](const Expression& extent) {
    Formula formula;
    for (const auto& [operation, value] : extent.postfix(values)) {
      if (operation == "value") {
        formula.emplace_back(std::get<i64>(value));
      } else if (operation != "name") {
        formula.emplace_back(operation);
      } else if (const auto axis = inference.axes().find(to_string(value));
                 axis != inference.axes().end()) {
        formula.emplace_back(axis->second);
      } else {
        formula.emplace_back(std::get<i64>(values.at(to_string(value))));
      }
    }
    return formula;
  };

  std::vector<TracedOutput> outputs;
  for (const OperandSpec& spec : signature.operands) {
    if (signature.takes(spec)) continue;
    TracedOutput& output =
        outputs.emplace_back(TracedOutput{binder::library_name(spec.type_for(values))});
    if (spec.is_empty(values) != 0) {
      output.extents = {Formula{i64{0}}};
      continue;
    }
    const auto [argument, count] = inference.leading();
    for (std::size_t axis = 0; spec.leading > 0 && axis < count; ++axis)
      output.extents.push_back({ArgumentAxis{argument, axis}});
    for (std::size_t axis = spec.leading; axis < spec.extents.size(); ++axis)
      output.extents.push_back(formula_of(spec.extents[axis]));
  }
  return outputs;
}

}  // namespace hone
