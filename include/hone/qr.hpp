// Batched Householder QR in fp32 or fp64. Each call returns what it ran, whose choice() says why.
#pragma once

#include <array>
#include <cstdint>

#include "hone/dispatcher.hpp"
#include "hone/op/dtype.hpp"

namespace hone {

enum class Layout { row_major, column_major };

/// With k = min(m, n): Q is m by k and R is k by n; or m by m and m by n; or there is only R.
enum class QrMode { reduced, complete, r };

/// Describes the input. Outputs have its layout, with no gaps.
struct QrShape {
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  Layout layout = Layout::row_major;
  /// Elements from one row to the next, or from one column if column-major. 0 for no gaps.
  std::int64_t leading = 0;
  std::int64_t stride = 0;  ///< Elements from one matrix to the next. 0 for no gaps.
  Accuracy accuracy = Accuracy::full;
  /// f32 or f64. The calls that take pointers go by their type instead.
  DType type = DType::f32;
};

namespace detail {

inline Prepared prepare_qr_op(const Dispatcher& dispatcher, std::string_view op,
                              const QrShape& shape, const FieldValue& own) {
  const bool by_rows = shape.layout == Layout::row_major;
  const std::int64_t inner = by_rows ? shape.n : shape.m;
  const std::int64_t leading = shape.leading == 0 ? inner : shape.leading;
  // A shape with no gaps has one name in the cache, however it was spelt.
  const bool follow_on =
      shape.batch <= 1 || shape.stride == leading * (by_rows ? shape.m : shape.n);
  return dispatcher.prepare(op, {{"batch", shape.batch},
                                 {"n", shape.n},
                                 {"m", shape.m},
                                 own,
                                 {"layout", by_rows ? "row_major" : "column_major"},
                                 {"leading", leading == inner ? 0 : leading},
                                 {"stride", follow_on ? 0 : shape.stride},
                                 {"dtype", to_string(shape.type)},
                                 {"accuracy", to_string(shape.accuracy)}});
}

}  // namespace detail

inline Prepared prepare_geqrf(const Dispatcher& dispatcher, const QrShape& shape,
                              bool in_place = false) {
  return detail::prepare_qr_op(dispatcher, "geqrf", shape,
                               {"output", in_place ? "in_place" : "separate"});
}

inline Prepared prepare_orgqr(const Dispatcher& dispatcher, const QrShape& shape, std::int64_t k) {
  return detail::prepare_qr_op(dispatcher, "orgqr", shape, {"k", k});
}

inline Prepared prepare_qr(const Dispatcher& dispatcher, const QrShape& shape, QrMode mode) {
  constexpr std::array kModes = {"reduced", "complete", "r"};
  return detail::prepare_qr_op(dispatcher, "qr", shape,
                               {"mode", kModes.at(static_cast<std::size_t>(mode))});
}

namespace detail {

inline Prepared run_geqrf(const Dispatcher& dispatcher, QrShape shape, DType type, void* h,
                          void* tau, const void* a, const RunOptions& options) {
  shape.type = type;
  Prepared prepared = prepare_geqrf(dispatcher, shape, h == a);
  const std::array<Argument, 3> operands = {h, tau, a};
  prepared.run(std::span(operands).first(h == a ? 2 : 3), options);
  return prepared;
}

inline Prepared run_orgqr(const Dispatcher& dispatcher, QrShape shape, DType type, std::int64_t k,
                          void* q, const void* h, const void* tau, const RunOptions& options) {
  shape.type = type;
  Prepared prepared = prepare_orgqr(dispatcher, shape, k);
  prepared.run(std::array<Argument, 3>{q, h, tau}, options);
  return prepared;
}

inline Prepared run_qr(const Dispatcher& dispatcher, QrShape shape, DType type, QrMode mode,
                       void* q, void* r, const void* a, const RunOptions& options) {
  shape.type = type;
  Prepared prepared = prepare_qr(dispatcher, shape, mode);
  prepared.run(std::array<Argument, 3>{q, r, a}, options);
  return prepared;
}

}  // namespace detail

/// LAPACK's compact form: `h` has R on and above its diagonal and the reflectors below, and `tau`
/// is [batch, min(m, n)]. Passing `a` itself as `h` factors it in place.
inline Prepared geqrf(const Dispatcher& dispatcher, const QrShape& shape, float* h, float* tau,
                      const float* a, const RunOptions& options = {}) {
  return detail::run_geqrf(dispatcher, shape, DType::f32, h, tau, a, options);
}

/// The first min(m, n) columns of Q, from the first `k` reflectors of `h`. `tau` is [batch, k].
inline Prepared orgqr(const Dispatcher& dispatcher, const QrShape& shape, std::int64_t k, float* q,
                      const float* h, const float* tau, const RunOptions& options = {}) {
  return detail::run_orgqr(dispatcher, shape, DType::f32, k, q, h, tau, options);
}

/// With QrMode::r, `q` may be null.
inline Prepared qr(const Dispatcher& dispatcher, const QrShape& shape, QrMode mode, float* q,
                   float* r, const float* a, const RunOptions& options = {}) {
  return detail::run_qr(dispatcher, shape, DType::f32, mode, q, r, a, options);
}

// The same in fp64.

inline Prepared geqrf(const Dispatcher& dispatcher, const QrShape& shape, double* h, double* tau,
                      const double* a, const RunOptions& options = {}) {
  return detail::run_geqrf(dispatcher, shape, DType::f64, h, tau, a, options);
}

inline Prepared orgqr(const Dispatcher& dispatcher, const QrShape& shape, std::int64_t k, double* q,
                      const double* h, const double* tau, const RunOptions& options = {}) {
  return detail::run_orgqr(dispatcher, shape, DType::f64, k, q, h, tau, options);
}

inline Prepared qr(const Dispatcher& dispatcher, const QrShape& shape, QrMode mode, double* q,
                   double* r, const double* a, const RunOptions& options = {}) {
  return detail::run_qr(dispatcher, shape, DType::f64, mode, q, r, a, options);
}

}  // namespace hone
