// Finds how far from its own problem a winner can be trusted.
#pragma once

#include <functional>

#include "cache/records.hpp"
#include "hone/op/op.hpp"
#include "tuner/workbench.hpp"

namespace hone {

/// However short the budget. Without a survey a winner serves no other shape.
constexpr Seconds kLeastSurvey{3};

/// As WorkerClient::verify_at().
using VerifyAt =
    std::function<std::optional<Verdict>(const Problem&, const Config& scalars, const Config&)>;

/// Moves each size and each scalar outward from its tuned value, by ragged and by aligned steps
/// that the constraints allow, for as long as the winner passes. Then it moves them together. It
/// stops going outward when `time` would run out.
Coverage survey(const Problem& problem, const Config& winner, const DeviceInfo& device,
                const VerifyAt& verify, Seconds time);

/// What a winner covers without a survey: the problem, with the scalars that it was tuned on.
Coverage own_coverage(const Problem& problem);

}  // namespace hone
