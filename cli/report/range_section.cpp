#include "cli/report/range_section.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/output.hpp"
#include "cli/range_view.hpp"
#include "cli/report/charts.hpp"
#include "cli/stored.hpp"
#include "core/shape_range.hpp"

namespace hone::cli {
namespace {

const char* colour_of(std::size_t member) {
  constexpr std::array kColours = {"#8a94a3", "#2f7ed8", "#e8833a", "#1fa372", "#d6455d",
                                   "#9467bd", "#17a9bd", "#b5a315", "#d377b8"};
  return kColours[member % kColours.size()];
}

/// With several sizes, that of their geomean.
double mean_octaves(const RangeSample& sample) {
  double sum = 0;
  for (const auto& [name, size] : sample.sizes) sum += octaves_of(size);
  return sum / static_cast<double>(sample.sizes.size());
}

/// Both scales are logarithmic. `is_relative` divides each time by the best at its size.
std::string size_chart(const Range& range, bool is_relative) {
  constexpr double kLeft = 56;
  constexpr double kWidth = 330;
  constexpr double kTop = 12;
  constexpr double kHeight = 150;
  constexpr double kMostRatio = 2;
  const auto shown = [&](const RangeSample& sample, std::size_t member) {
    const double us = *sample.times_us[member];
    return is_relative ? std::min(us / best_time_us(sample), kMostRatio) : us;
  };
  std::vector<double> values;
  for (const RangeSample& sample : range.samples) {
    for (const std::size_t member : ranking_at(sample)) values.push_back(shown(sample, member));
  }
  const double least = std::ranges::min(values);
  const double most = std::max(std::ranges::max(values), 1.02 * least);
  const auto y_of = [&](double value) {
    return kTop + kHeight * (1 - std::log(value / least) / std::log(most / least));
  };
  const auto [first, last] = std::ranges::minmax(range.samples, {}, mean_octaves);
  const double start = mean_octaves(first);
  const double span = std::max(mean_octaves(last) - start, 1e-9);

  std::string svg = R"(<svg viewBox="0 0 400 186" role="img" aria-label="Time against size">)";
  for (const double value : {least, std::sqrt(least * most), most}) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {1:.1f}h{2}"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5}</text>)",
        kLeft, y_of(value), kWidth, kLeft - 8, y_of(value) + 4,
        is_relative ? fmt::format("{:.2f}×", value) : format_us(value));
  }
  for (std::size_t member = 0; member < range.members.size(); ++member) {
    std::string line;
    for (const RangeSample& sample : range.samples) {
      if (!sample.times_us[member]) continue;
      const double x = kLeft + kWidth * (mean_octaves(sample) - start) / span;
      const double y = y_of(shown(sample, member));
      line += fmt::format("{:.1f},{:.1f} ", x, y);
      svg += fmt::format(
          R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"><title>{}: config {} takes {} µs</title></circle>)",
          x, y, member == ranking_at(sample).front() ? 2.6 : 1.3, colour_of(member),
          escape_html(to_string(sample.sizes)), member, format_us(sample.times_us[member]));
    }
    if (first.sizes.size() == 1)
      svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}"/>)", line,
                         colour_of(member));
  }
  return svg +
         fmt::format(
             R"(<text x="{}" y="180">{}</text><text x="{}" y="180" text-anchor="end">{}</text></svg>)",
             kLeft, escape_html(to_string(first.sizes)), kLeft + kWidth,
             escape_html(to_string(last.sizes)));
}

}  // namespace

std::string range_section(const Range& range, const std::string& status) {
  std::string legend;
  for (std::size_t member = 0; member < range.members.size(); ++member) {
    const auto wins = std::ranges::count_if(range.samples, [&](const RangeSample& sample) {
      return ranking_at(sample).front() == member;
    });
    std::string name = escape_html(member_name(range, member));
    std::replace(name.begin(), name.end(), ',', ' ');
    legend += fmt::format(
        R"(<tr><th style="color:{}">●&nbsp;{}</th><td>{}</td><td class="number">{}</td></tr>)",
        colour_of(member), member, name, wins);
  }
  return fmt::format(
      R"(<section class="range"><h2>{} {}</h2><p>{} the speed of the default in geomean on {}; <span class="{}">{}</span></p><div class="panels">
<div><h3>Time against size, in µs</h3>{}</div>
<div><h3>Time over the best at each size</h3>{}</div>
<div><h3>Configs, and the samples that each wins</h3><table>{}</table></div></div></section>
)",
      escape_html(range.key.op_name()), escape_html(range.key.shape),
      format_speedup(mean_speedup(range), 1), escape_html(device_name(range.key)), status, status,
      size_chart(range, false), size_chart(range, true), legend);
}

}  // namespace hone::cli
