#include "hone/tune.hpp"

#include "templates/builtin_ops.hpp"
#include "tuner/tuner.hpp"
#include "tuner/worker_client.hpp"

namespace hone {

TuneResult tune(std::string_view op, Shape shape, const TuneOptions& options) {
  const Problem problem(builtin_ops().at(op), shape);
  return tune_problem(problem, options, find_worker_program());
}

}  // namespace hone
