#include "templates/qr/checks/exact_q.hpp"

#include <algorithm>

#include "hone/op/steps.hpp"

namespace hone::qr_op {

void add_exact_q(Plan& plan, const View& q, const View& h, Ref tau) {
  const int k = h.columns;
  const int most = std::min(kExactBlock, k);
  const auto at = [&](Ref data, int rows, int columns) {
    return View{data, DType::f64, h.batch, rows, columns};
  };
  const auto reserve = [&](const char* name, int rows, int columns) {
    return at({}, rows, columns).reserved(plan, name).data;
  };
  const Ref vs = reserve("V", h.rows, most);
  const Ref grams = reserve("V'V", most, most);
  const Ref triangles = reserve("T", most, most);
  const Ref projections = reserve("V'Q", most, q.columns);
  const Ref weights = reserve("T V'Q", most, q.columns);

  plan.add("measure", identity_step(q));
  for (int end = k; end > 0;) {
    const int first = (end - 1) / most * most;
    const int width = end - first;
    const View target = q.from(first, first, q.columns);
    const View v = at(vs, target.rows, width);
    const View projection = at(projections, width, target.columns);
    const View weighted = at(weights, width, target.columns);
    plan.add("measure", copy_step(v, h.from(first, first, end), Part::reflectors));
    plan.add("measure", product(at(grams, width, width), v.transposed(), v));
    plan.add("measure", launch_over(32 * h.batch * width, "qr/checks/triangle.cuh",
                                    qr_entry("qr_triangle"), {{"REAL", type_constant(h.type)}},
                                    {triangles, grams, tau + i64{first} * size_of(h.type), i64{k},
                                     h.batch, width}));
    plan.add("measure", product(projection, v.transposed(), target));
    plan.add("measure", product(weighted, at(triangles, width, width), projection));
    plan.add("measure", product(target, v, weighted, true));
    end = first;
  }
}

}  // namespace hone::qr_op
