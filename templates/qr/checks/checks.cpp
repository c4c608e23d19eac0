#include "templates/qr/checks/checks.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "hone/op/steps.hpp"
#include "templates/qr/checks/exact_q.hpp"

namespace hone::qr_op {
namespace {

constexpr std::array kFamilyNames = {"dense",
                                     "rank-deficient",
                                     "nearly rank-deficient",
                                     "clustered",
                                     "banded",
                                     "upper triangular",
                                     "diagonal",
                                     "scaled rows",
                                     "nearly collinear",
                                     "exactly low-rank",
                                     "huge",
                                     "tiny",
                                     "subnormal",
                                     "a mixed batch",
                                     "rows falling over 10 decades",
                                     "a few heavy rows",
                                     "a few light rows"};
static_assert(kFamilyNames.size() == static_cast<std::size_t>(Family::light_rows) + 1);

bool is_judged_by_rows(int family) { return static_cast<Family>(family) > Family::mixed; }

Launch family_step(const View& a, int family) {
  return launch_over(a.elements(), "qr/checks/families.cuh", qr_entry("qr_test_matrices"),
                     {{"REAL", type_constant(a.type)}},
                     a.among({}, {a.batch, a.rows, a.columns, family}));
}

/// Builds a plan that works on fp64 matrices in its workspace.
class Residuals {
 public:
  Residuals(const Judge& judge, const View& tested, int family)
      : judge_(judge), type_(tested.type), batch_(tested.batch), family_(family) {}

  View wide(const View& in, Part part = Part::all) {
    const View out = reserve(in.rows, in.columns);
    plan_.add("measure", copy_step(out, in, part));
    return out;
  }

  /// As wide(), for A and R, whose size depends on the family.
  View measured(const View& in, Part part = Part::all) {
    const View out = wide(in, part);
    if (type_ == DType::f64)
      launch("qr_as_measured", out.elements(), {out.data, batch_, out.matrix_stride, family_});
    return out;
  }

  View identity(int size) {
    const View out = reserve(size, size);
    plan_.add("measure", identity_step(out));
    return out;
  }

  /// The input as it was, since the op may have worked in place.
  View input(const View& a) {
    const View again = View{{}, a.type, batch_, a.rows, a.columns}.reserved(plan_, "input");
    plan_.add("measure", family_step(again, family_));
    return measured(again);
  }

  View q_of(const View& h, Ref tau, int columns) {
    const View q = reserve(h.rows, columns);
    add_exact_q(plan_, q, h, tau);
    return q;
  }

  /// `make_r` is called twice, since residuals replace what they are of. With `is_q`, `a` is the
  /// exact Q.
  Plan score(const View& a, const View& q, const std::function<View()>& make_r, bool is_q = false) {
    const Ref of_a = norms(a);
    const Ref of_rows = is_judged_by_rows(family_) ? row_squares(a, is_q) : Ref{};
    const Ref factor = norms_of_difference(make_r(), q.transposed(), a);
    const Ref whole = norms_of_difference(a, q, make_r());
    if (is_judged_by_rows(family_)) {
      launch("qr_score_rows", batch_ * a.rows,
             {judge_.score, of_rows, row_squares(a, is_q), batch_ * a.rows});
    }
    const Ref orthogonality = norms_of_difference(identity(q.columns), q.transposed(), q);
    launch("qr_score", batch_,
           {judge_.score, of_a, factor, whole, orthogonality, batch_, a.rows, a.columns, q.columns,
            judge_.is_full ? 1 : 0, is_q ? static_cast<int>(Family::dense) : family_});
    return std::move(plan_);
  }

  Plan score_r(const View& a, const View& r) {
    const View squared = reserve(r.rows, r.columns);
    multiply(product(squared, a.block(0, 0, a.rows, r.rows).transposed(), a));
    const Ref residual =
        norms_of_difference(squared, r.block(0, 0, r.rows, r.rows).transposed(), r);
    launch("qr_score_r", batch_,
           {judge_.score, norms(a), residual, batch_, a.rows, a.columns, family_});
    return std::move(plan_);
  }

 private:
  View reserve(int rows, int columns) {
    return View{{}, DType::f64, batch_, rows, columns}.reserved(plan_, "fp64 matrix");
  }

  void launch(const char* entry, i64 threads, std::vector<KernelArgument> arguments) {
    plan_.add("measure", launch_over(threads, "qr/checks/residuals.cuh", qr_entry(entry),
                                     {{"REAL", type_constant(type_)}}, std::move(arguments)));
  }

  void multiply(const Gemm& gemm) {
    if (gemm.batch * gemm.m * gemm.n * gemm.k > 0) plan_.add("measure", gemm);
  }

  Ref norms(const View& view) {
    const i64 words = batch_ * view.columns * 4;
    const Ref out = plan_.reserve("norms", 4 * words);
    plan_.add("measure", clear_step(out, words));
    launch("qr_column_norms", batch_ * view.columns * ceil_div(view.rows, kPartRows),
           {out, view.data, batch_, view.rows, view.columns});
    return out;
  }

  Ref row_squares(const View& view, bool is_q) {
    const Ref out = plan_.reserve("rows' squares", batch_ * view.rows * size_of(DType::f64));
    launch("qr_row_squares", batch_ * view.rows,
           {out, view.data, batch_, view.rows, view.columns, family_, is_q ? 1 : 0});
    return out;
  }

  /// Of c - a b, which replaces c.
  Ref norms_of_difference(const View& c, const View& a, const View& b) {
    multiply(product(c, a, b, true));
    return norms(c);
  }

  Judge judge_;
  DType type_;
  i64 batch_;
  int family_;
  Plan plan_;
};

/// Where the outputs are empty there is nothing to measure.
std::vector<Check> for_each_family(const Judge& judge, const View& input, bool has_outputs,
                                   const std::function<Plan(int family)>& measure) {
  std::vector<Check> checks;
  for (int family = 0; family < std::ssize(kFamilyNames); ++family) {
    if (is_judged_by_rows(family) && !judge.is_full) break;
    Check& check = checks.emplace_back(Check{.name = kFamilyNames[family]});
    if (!has_outputs) break;
    check.fill.add("fill", family_step(input, family));
    check.measure = measure(family);
  }
  return checks;
}

}  // namespace

std::vector<Check> geqrf_checks(const Judge& judge, const View& h, Ref tau, const View& a) {
  const int k = std::min(a.rows, a.columns);
  return for_each_family(judge, a, a.elements() > 0, [&](int family) {
    Residuals residuals(judge, a, family);
    const View input = residuals.input(a);
    const View q = residuals.q_of(h.block(0, 0, h.rows, k), tau, k);
    return residuals.score(
        input, q, [&] { return residuals.measured(h.block(0, 0, k, h.columns), Part::upper); });
  });
}

// The exact Q stands for A, and the identity for R.
std::vector<Check> orgqr_checks(const Judge& judge, const View& q, const View& stored, Ref tau,
                                int k) {
  std::vector<Check> checks = for_each_family(judge, stored, q.elements() > 0, [&](int family) {
    Residuals residuals(judge, q, family);
    const View exact = residuals.q_of(stored.block(0, 0, q.rows, k), tau, q.columns);
    return residuals.score(
        exact, residuals.wide(q), [&] { return residuals.identity(q.columns); }, true);
  });
  for (int family = 0; family < std::ssize(checks); ++family) {
    checks[family].fill.add(
        "fill", launch_over(32 * q.batch * k, "qr/checks/families.cuh",
                            qr_entry("qr_test_reflectors"), {{"REAL", type_constant(q.type)}},
                            stored.among({}, {tau, q.batch, q.rows, k, family})));
  }
  return checks;
}

std::vector<Check> qr_checks(const Judge& judge, const std::optional<View>& q, const View& r,
                             const View& a) {
  return for_each_family(judge, a, r.elements() + (q ? q->elements() : 0) > 0, [&](int family) {
    Residuals residuals(judge, a, family);
    const View input = residuals.input(a);
    if (!q) return residuals.score_r(input, residuals.measured(r));
    return residuals.score(input, residuals.wide(*q), [&] { return residuals.measured(r); });
  });
}

}  // namespace hone::qr_op
