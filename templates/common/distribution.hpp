// Included by both plans and kernels, so it includes nothing.
#pragma once

namespace hone {

/// `uniform` is from 0 to 1. `sparse` is normal where it is not zero.
enum class Distribution { normal, cauchy, bernoulli, sparse, uniform };

}  // namespace hone
