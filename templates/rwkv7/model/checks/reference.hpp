#pragma once

#include "templates/rwkv7/model/checks/layout.hpp"
#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

/// What a reference leaves for the measure.
struct Expected {
  static constexpr i64 kErrorsBytes = sizeof(rwkv7_reference::Errors);

  Expected(const Pass& pass, Ref start)
      : logit_count(pass.logit_rows() * pass.weights.sizes.vocabulary),
        state_count(pass.slots * pass.slot_size()),
        logits(start),
        states(logits + logit_count * size_of(DType::f64)),
        plain_logit_errors(states + state_count * size_of(DType::f64)),
        plain_state_errors(plain_logit_errors + kErrorsBytes) {}

  i64 bytes() const { return plain_state_errors.offset + kErrorsBytes - logits.offset; }

  i64 logit_count;
  i64 state_count;
  Ref logits, states;  ///< In fp64.
  Ref plain_logit_errors, plain_state_errors;
};

/// The pass in fp64, and then as a plain 16-bit pass: with every activation rounded to the model's
/// type, but with fp32's range. It runs only `layers`, so the others must be all zeros.
Plan reference_plan(const Pass& pass, const std::vector<i64>& layers, const Expected& expected);

/// A launch of a kernel of plain.cuh.
Launch plain_step(const Pass& pass, const std::string& name, i64 threads,
                  std::vector<KernelArgument> arguments);

}  // namespace hone::rwkv7_op
