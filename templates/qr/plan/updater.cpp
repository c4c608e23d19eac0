#include "templates/qr/plan/updater.hpp"

#include <algorithm>

#include "hone/op/steps.hpp"

namespace hone::qr_op {

Updater::Updater(Plan& plan, const View& h, Ref tau, DType real, int most_width, int most_columns)
    : plan_(plan),
      h_(h),
      tau_(tau),
      real_(real),
      most_width_(std::min(most_width, h.columns)),
      v_(reserve("V", h.rows, most_width_)),
      gram_(reserve("V'V", most_width_, most_width_)),
      triangle_(reserve("T", most_width_, most_width_)),
      projection_(reserve("V'A", most_width_, most_columns)),
      weighted_(reserve("T V'A", most_width_, most_columns)) {
  const i64 part = h.batch * most_width_ * std::max(most_width_, most_columns) * size_of(real);
  if (real == DType::f32) parts_ = plan.reserve("parts of V'A", ceil_div(h.rows, kPartRows) * part);
}

/// Rows are padded to whole vectors of four, unless that would be most of them.
View Updater::packed(const View& buffer, int rows, int columns) const {
  return {buffer.data,
          real_,
          h_.batch,
          rows,
          columns,
          false,
          columns < 4 ? columns : round_up(columns, 4)};
}

View Updater::reserve(const char* name, int rows, int columns) const {
  View view = packed({}, rows, columns);
  view.data = plan_.reserve(name, view.batch * view.matrix_stride * size_of(real_));
  return view;
}

// cuBLAS adds the rows one after another. In fp32 the errors of many equal terms, as a matrix of
// low rank has them, then pile up beyond the tolerance.
void Updater::project(const View& out, const View& v, const View& target) {
  if (real_ == DType::f64) {
    plan_.add("update", product(out, v.transposed(), target));
    return;
  }
  const auto parts = static_cast<int>(ceil_div(v.rows, kPartRows));
  const i64 blocks = out.batch * parts * ceil_div(out.rows, kSide) * ceil_div(out.columns, kSide);
  plan_.add("update", launch_over(kSweepThreads * blocks, "qr/kernels/project.cuh",
                                  qr_entry("qr_project"), {},
                                  target.among({parts_, v.data, static_cast<int>(v.leading)},
                                               {out.batch, v.rows, out.rows, out.columns, parts})));
  plan_.add("update",
            launch_over(8 * out.elements(), "qr/kernels/project.cuh", qr_entry("qr_sum_parts"), {},
                        {out.data, static_cast<int>(out.leading), parts_, out.batch, out.rows,
                         out.columns, parts}));
}

void Updater::prepare(int first, int width) {
  const View v = packed(v_, h_.rows - first, width);
  const View gram = packed(gram_, width, width);
  plan_.add("update", copy_step(v, h_.from(first, first, first + width), Part::reflectors));
  project(gram, v, v);
  plan_.add("update",
            launch_over(32 * h_.batch * width, "qr/kernels/triangle.cuh", qr_entry("qr_triangle"),
                        {{"REAL", type_constant(real_)}},
                        {triangle_.data, gram.data, static_cast<int>(gram.leading),
                         tau_ + i64{first} * size_of(h_.type), i64{h_.columns}, h_.batch, width}));
}

void Updater::apply(int width, const View& target, bool forward) {
  const View v = packed(v_, target.rows, width);
  const View triangle = packed(triangle_, width, width);
  const View projection = packed(projection_, width, target.columns);
  const View weighted = packed(weighted_, width, target.columns);
  project(projection, v, target);
  plan_.add("update", product(weighted, forward ? triangle : triangle.transposed(), projection));
  plan_.add("update", product(target, v, weighted, true));
}

void Updater::apply_transposed(int first, int width, const View& target) {
  prepare(first, width);
  apply(width, target, false);
}

void Updater::form(const View& q) {
  const int k = h_.columns;
  if (q.columns > k) plan_.add("update", identity_step(q.from(0, k, q.columns), k));
  for (int end = k; end > 0;) {
    const int first = (end - 1) / most_width_ * most_width_;
    prepare(first, end - first);
    plan_.add("update", identity_step(q.from(0, first, end), first));
    apply(end - first, q.from(first, first, q.columns), true);
    end = first;
  }
}

}  // namespace hone::qr_op
