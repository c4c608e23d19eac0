#include "tests/support/planted_bug.hpp"

#include "hone/op/steps.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {

Plan with_bug(const Plan& plan, const PlantedBug& bug) {
  std::string text;
  for (const SourceTree::File* file : template_sources()->closure(bug.file, true)) {
    if (file->name == bug.file) text = file->text;
  }
  const std::size_t at = text.find(bug.sound);
  if (at == std::string::npos)
    throw std::logic_error("the template no longer has the text to replace");
  text.replace(at, std::string_view(bug.sound).size(), bug.faulty);
  const auto sources = test_sources({{bug.file, text}});
  Plan changed;
  for (const Plan::Region& region : plan.regions()) changed.reserve(region.name, region.bytes);
  for (Step step : plan.steps()) {
    if (auto* launch = std::get_if<Launch>(&step.work)) launch->kernel.sources = sources;
    changed.add(step.stage, step.work, step.after);
  }
  return changed;
}

}  // namespace hone::test
