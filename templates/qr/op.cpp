#include "templates/qr/op.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "templates/qr/base_op.hpp"
#include "templates/qr/checks/baselines.hpp"

namespace hone::qr_op {
namespace {

std::vector<Suite> suites_of_all() {
  return {{"standard",
           {"batch=20,n=32", "batch=40,n=176", "batch=40,n=352", "batch=640,n=512",
            "batch=60,n=1024", "batch=8,n=2048", "batch=2,n=4096"},
           {1, 1, 1, 4, 3, 1, 1}},
          {"small", {"batch=2,n=40"}}};
}

std::vector<Suite> suites_of_geqrf() {
  std::vector<Suite> suites = suites_of_all();
  Suite fast = suites.front();
  fast.name = "fast";
  for (std::string& shape : fast.shapes) shape += ",accuracy=fast";
  suites.insert(suites.begin() + 1, std::move(fast));
  suites.insert(suites.begin() + 2,
                {"everyday", {"batch=1000000,n=3", "batch=100000,n=8", "batch=10000,n=32"}});
  return suites;
}

/// Optimizers need Q itself.
std::vector<Suite> suites_of_qr() {
  std::vector<Suite> suites = suites_of_all();
  suites.insert(suites.begin() + 1, {"optimizer",
                                     {"batch=8192,n=16", "batch=40,n=176", "batch=64,n=512",
                                      "batch=16,n=1024", "batch=2,n=4096", "batch=256,m=1024,n=64",
                                      "batch=16,m=4096,n=256", "m=1000000,n=32"}});
  suites.insert(suites.begin() + 2,
                {"everyday",
                 {"n=768", "n=3072", "n=8192", "n=8200", "n=11008", "m=8192,n=256", "m=14336,n=256",
                  "m=11008,n=1024", "m=14336,n=4096", "m=50257,n=768", "m=200000,n=128",
                  "m=1000000,n=32", "m=3072,n=4", "m=50257,n=4"}});
  return suites;
}

double bytes_of(const View& view) {
  return static_cast<double>(view.elements() * size_of(view.type));
}

class Geqrf final : public BaseOp {
 public:
  Geqrf()
      : BaseOp("geqrf", "Batched Householder QR, in LAPACK's compact form",
               Field::choice("output", "in_place puts the factors where the input is",
                             {"separate", "in_place"}),
               suites_of_geqrf()) {
    const OperandSpec tau{"tau", Role::out, "dtype", {"batch", "min(m, n)"}, 1};
    declare(
        {.operands = {matrices("h", Role::out, "m", "n"), tau, matrices("a", Role::in, "m", "n")},
         .options = {"accuracy"},
         .fixed = {{"output", "separate"}},
         .samples = "batch"});
    declare({.operands = {matrices("a", Role::inout, "m", "n"), tau},
             .options = {"accuracy"},
             .suffix = "_",
             .fixed = {{"output", "in_place"}},
             .samples = "batch"});
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    const Views views(problem);
    if (views.a.elements() == 0) return {};
    return method(problem, config, device)->geqrf(views.h, kTau, views.a);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    const Views views(problem);
    return geqrf_checks(judge(problem), views.h, kTau, views.a);
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    const View a = input(problem);
    return {{"factor", 2 * bytes_of(a), flops(problem, least_side(problem), a.columns)}};
  }

  std::vector<Baseline> baselines(const Problem& problem) const override {
    return geqrf_baselines(Views(problem).a);
  }

 private:
  static constexpr Ref kTau{1};

  struct Views {
    explicit Views(const Problem& problem)
        : in_place(problem.choice("output") == "in_place"),
          a(input(problem, in_place ? 0 : 2)),
          h(in_place ? a : output(problem, 0, a.rows, a.columns)) {}

    bool in_place;
    View a;
    View h;
  };

  bool forms_q(const Problem& /*problem*/) const override { return false; }
};

class Orgqr final : public BaseOp {
 public:
  Orgqr()
      : BaseOp("orgqr", "The first min(m, n) columns of Q, from what geqrf made",
               {.name = "k",
                .description = "reflectors, of which at most min(m, n) count",
                .min = 0,
                .max = kMaxCount,
                .default_field = "n"},
               suites_of_all()) {
    OperandSpec tau{"tau", Role::in, "dtype", {"batch", "min(k, m, n)"}, 1};
    // The default stands for all the reflectors that there can be.
    tau.infer = [](const ArrayView& array, Config& fields) {
      if (Value(array.extents.back()) < std::min(fields.at("m"), fields.at("n")))
        fields["k"] = array.extents.back();
      return array.is_contiguous();
    };
    declare({.operands = {matrices("q", Role::out, "m", "min(m, n)"),
                          matrices("h", Role::in, "m", "n"), tau},
             .options = {"accuracy"},
             .samples = "batch"});
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    const Views views(problem);
    if (views.q.elements() == 0) return {};
    return method(problem, config, device)->orgqr(views.q, views.h.from(0, 0, views.k), kTau);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    const Views views(problem);
    return orgqr_checks(judge(problem), views.q, views.h, kTau, views.k);
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    const Views views(problem);
    return {{"form", 1.5 * bytes_of(views.q), flops(problem, views.k, views.q.columns)}};
  }

  std::vector<Baseline> baselines(const Problem& problem) const override {
    const Views views(problem);
    return orgqr_baselines(views.h.from(0, 0, views.k), kTau, views.k, views.q.columns);
  }

 private:
  static constexpr Ref kTau{2};

  struct Views {
    explicit Views(const Problem& problem)
        : h(input(problem, 1)),
          q(output(problem, 0, h.rows, least_side(problem))),
          k(std::min(q.columns, static_cast<int>(problem["k"]))) {}

    View h;
    View q;
    int k;
  };

  View widest(const Problem& problem) const override { return Views(problem).q; }
  bool factors() const override { return false; }
};

class Qr final : public BaseOp {
 public:
  Qr()
      : BaseOp("qr", "Batched QR with Q and R written out",
               Field::choice("mode", "Q has min(m, n) columns, or m, or is left out",
                             {"reduced", "complete", "r"}),
               suites_of_qr()) {
    const Expression inner = "mode == 'complete' ? m : min(m, n)";
    OperandSpec q = matrices("q", Role::out, "m", inner);
    q.is_empty = "mode == 'r'";
    declare(
        {.operands = {q, matrices("r", Role::out, inner, "n"), matrices("a", Role::in, "m", "n")},
         .options = {"mode", "accuracy"},
         .samples = "batch"});
  }

  void validate(const Problem& problem) const override {
    BaseOp::validate(problem);
    const auto m = static_cast<double>(problem["m"]);
    if (problem.choice("mode") == "complete" &&
        static_cast<double>(problem["batch"]) * m * m > kMaxElements) {
      reject(
          "qr: a complete Q of {0} by {0} for {1} matrices has over 2^35 elements. Use mode "
          "reduced",
          problem["m"], problem["batch"]);
    }
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    const Views views(problem);
    if (views.r.elements() == 0 && views.q_elements() == 0) return {};
    return method(problem, config, device)->qr(views.q, views.r, views.a);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    const Views views(problem);
    return qr_checks(judge(problem), views.q, views.r, views.a);
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    const Views views(problem);
    const int k = least_side(problem);
    std::vector<StageCost> costs = {
        {"factor", bytes_of(views.a) + bytes_of(views.r), flops(problem, k, views.a.columns)}};
    if (views.q) costs.push_back({"form", bytes_of(*views.q), flops(problem, k, views.q->columns)});
    return costs;
  }

  std::vector<Baseline> baselines(const Problem& problem) const override {
    const Views views(problem);
    return orgqr_baselines(views.a, std::nullopt, least_side(problem),
                           views.q ? views.q->columns : 0);
  }

 private:
  struct Views {
    explicit Views(const Problem& problem)
        : a(input(problem, 2)),
          r(output(problem, 1, problem.choice("mode") == "complete" ? a.rows : least_side(problem),
                   a.columns)) {
      if (problem.choice("mode") != "r") q = output(problem, 0, a.rows, r.rows);
    }

    i64 q_elements() const { return q ? q->elements() : 0; }

    View a;
    View r;
    std::optional<View> q;
  };

  View widest(const Problem& problem) const override {
    const Views views(problem);
    return views.q && views.q->columns > views.a.columns ? *views.q : views.a;
  }

  bool forms_q(const Problem& problem) const override { return problem.choice("mode") != "r"; }

  bool may_round(const Problem& problem) const override {
    return forms_q(problem) && !judge(problem).is_full;
  }
};

}  // namespace

void add_ops(OpRegistry& registry) {
  registry.add(std::make_unique<Geqrf>());
  registry.add(std::make_unique<Orgqr>());
  registry.add(std::make_unique<Qr>());
}

}  // namespace hone::qr_op
