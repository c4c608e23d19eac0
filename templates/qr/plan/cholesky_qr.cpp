#include "templates/qr/plan/cholesky_qr.hpp"

#include <algorithm>
#include <cmath>

namespace hone::qr_op {

bool CholeskyQr::suits(DType type, const DeviceInfo& device) {
  return type == DType::f64 || device.capability == 80 || device.capability == 90 ||
         device.capability == 100;
}

CholeskyQr::CholeskyQr(Plan& plan, const BlockedSettings& settings, const View& largest)
    : plan_(plan),
      settings_(settings),
      parts_(plan.reserve("parts of A'A", largest.batch * parts_for(largest) * kPanelWidth *
                                              kPanelWidth * size_of(DType::f64))),
      is_done_(plan.reserve("panels that are done", largest.batch * size_of(DType::i32))) {}

/// One block adds up the parts, and each takes it as long as about 16 rows take another to
/// multiply.
int CholeskyQr::parts_for(const View& panel) const {
  const i64 balanced = std::min<i64>(std::llround(std::sqrt(panel.rows / 16.0)), panel.rows / 256);
  return static_cast<int>(std::max<i64>(std::min(balanced, settings_.sm_count / panel.batch), 1));
}

Ref CholeskyQr::try_to_factor(const View& panel, const View& r, const View& tau, Ref gram,
                              PanelResult result) {
  const int parts = parts_for(panel);
  const bool forms_q = result == PanelResult::q;
  plan_.add("panel", settings_.launch("gram.cuh", "qr_gram", panel.batch * parts, 32 * kGramWarps,
                                      panel.among({parts_}, {panel.rows, panel.columns, parts})));
  plan_.add("panel",
            settings_.launch(
                "reconstruct.cuh", "qr_reconstruct", panel.batch, kBlockedThreads,
                panel.among({is_done_, parts_},
                            {r.data, static_cast<int>(r.leading), r.matrix_stride, gram, tau.data,
                             tau.matrix_stride, panel.columns, parts, forms_q ? 1 : 0})));
  if (result == PanelResult::nothing) return is_done_;

  // Several waves, so that the last is a small share, yet a warp reuses the inverse that it loads.
  constexpr i64 kBlocksInSm = 12;
  const View rest = panel.from(forms_q ? 0 : panel.columns, 0, panel.columns);
  const i64 blocks =
      std::min(ceil_div(rest.rows, kDivideWarps * divide_chunk_rows(size_of(panel.type))),
               ceil_div(kBlocksInSm * settings_.sm_count, panel.batch));
  plan_.add("panel",
            settings_.launch("divide.cuh", "qr_divide", panel.batch * blocks, 32 * kDivideWarps,
                             rest.among({is_done_, parts_}, {rest.rows, rest.columns, parts,
                                                             static_cast<int>(blocks)})));
  return is_done_;
}

}  // namespace hone::qr_op
