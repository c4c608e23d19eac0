#pragma once

#include "hone/op/plan.hpp"

namespace hone::test {

/// An edit of one of the real templates.
struct PlantedBug {
  const char* file;
  const char* sound;
  const char* faulty;
};

/// The plan with its kernels compiled from the edited file. Throws if the text is not there.
Plan with_bug(const Plan& plan, const PlantedBug& bug);

}  // namespace hone::test
