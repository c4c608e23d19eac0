#include "models/rwkv7/sampling.hpp"

#include <cmath>

#include "core/fail.hpp"

namespace hone::rwkv7 {

void check_sampling(const Sampling& sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    reject("temperature must be finite and at least 0, but is {}", sampling.temperature);
  if (sampling.top_k < 0)
    reject("top_k must be at least 1, or 0 for no limit, but is {}", sampling.top_k);
  if (std::isnan(sampling.top_p) || sampling.top_p < 0 || sampling.top_p > 1)
    reject("top_p must be from 0 to 1, but is {}", sampling.top_p);
}

std::array<Argument, 9> sample_arguments(i64* ids, const float* logits, const i64* seeds,
                                         i64 position, const Sampling& sampling,
                                         const std::uint8_t* is_stop, int* slots) {
  return {ids,
          logits,
          seeds,
          is_stop,
          slots,
          Argument::scalar(sampling.temperature),
          Argument::scalar(sampling.top_k),
          Argument::scalar(sampling.top_p),
          Argument::scalar(position)};
}

Prepared sample(const Dispatcher& dispatcher, i64* ids, const float* logits, i64 rows,
                i64 vocabulary, const i64* seeds, i64 position, const Sampling& sampling,
                const RunOptions& options) {
  check_sampling(sampling);
  Prepared prepared = dispatcher.prepare(kSampleOp, {{"batch", rows}, {"vocabulary", vocabulary}});
  prepared.run(sample_arguments(ids, logits, seeds, position, sampling), options);
  return prepared;
}

}  // namespace hone::rwkv7
