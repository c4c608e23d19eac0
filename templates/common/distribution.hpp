// Included by both plans and kernels, so it includes nothing.
#pragma once

namespace hone {

enum class Distribution { normal, cauchy, bernoulli };

}  // namespace hone
