// Small charts as HTML and inline SVG, styled by the report's classes.
#pragma once

#include "hone/tune.hpp"

namespace hone::cli {

std::string escape_html(std::string_view text);

/// A bar that fills `share` of its track, with a label.
std::string html_bar(double share, const std::string& label, std::string_view kind = "");

/// Each trial's time in the order tried, and the best so far.
std::string progress_chart(const std::vector<Trial>& trials);

/// For each value of each parameter that varied, the best time that it reached.
std::string effects_chart(const std::vector<Trial>& trials, const Config& winner);

std::string stages_chart(const std::map<std::string, double>& stages_us);

}  // namespace hone::cli
