#include "templates/qr/plan/view.hpp"

#include "hone/op/steps.hpp"

namespace hone::qr_op {

Launch copy_step(const View& to, const View& from, Part part, int shift) {
  std::vector<KernelArgument> arguments =
      from.among(to.among({}, {}), {to.batch, to.rows, to.columns, static_cast<int>(part), shift});
  return launch_over(to.elements(), "qr/kernels/copy.cuh", qr_entry("qr_copy"),
                     {{"TO", type_constant(to.type)}, {"FROM", type_constant(from.type)}},
                     std::move(arguments));
}

}  // namespace hone::qr_op
