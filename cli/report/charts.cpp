#include "cli/report/charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/output.hpp"

namespace hone::cli {

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : text)
    escaped += std::string_view("&<>\"'").find(c) == std::string_view::npos
                   ? std::string(1, c)
                   : fmt::format("&#{};", int{c});
  return escaped;
}

std::string html_bar(double share, const std::string& label, std::string_view kind) {
  return fmt::format(
      R"(<span class="bar"><span class="track"><i class="{}" style="width:{:.1f}%"></i></span>{}</span>)",
      kind, 100 * std::clamp(share, 0.0, 1.0), escape_html(label));
}

std::string progress_chart(const std::vector<Trial>& trials) {
  constexpr double kLeft = 56;
  constexpr double kWidth = 330;
  constexpr double kTop = 22;
  constexpr double kHeight = 140;
  constexpr double kWidestRange = 4;
  std::vector<double> times;
  for (const Trial& trial : trials) {
    if (trial.time_us > 0) times.push_back(*trial.time_us);
  }
  if (times.empty()) return "<p>No trial ran.</p>";
  const double least = std::ranges::min(times);
  const double most = std::clamp(std::ranges::max(times), 1.02 * least, kWidestRange * least);
  const auto y_of = [&](double us) {
    return kTop + kHeight * (1 - std::log(std::min(us, most) / least) / std::log(most / least));
  };

  std::string svg = R"(<svg viewBox="0 0 400 196" role="img" aria-label="Time of each trial">)";
  for (const double us : {least, std::sqrt(least * most), most}) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {1:.1f}h{2}"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5}</text>)",
        kLeft, y_of(us), kWidth, kLeft - 8, y_of(us) + 4, format_us(us));
  }
  std::string best_line;
  double best = std::numeric_limits<double>::infinity();
  for (std::size_t at = 0; at < trials.size(); ++at) {
    const Trial& trial = trials[at];
    const double x =
        kLeft + kWidth * (static_cast<double>(at) + 0.5) / static_cast<double>(trials.size());
    const bool is_ok = trial.time_us > 0;
    svg += fmt::format(
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="2.6"><title>{}: {}</title></circle>)",
        is_ok ? "ok" : "failed", x, is_ok ? y_of(*trial.time_us) : kTop - 14,
        is_ok ? format_us(trial.time_us) + " µs" : std::string(to_string(trial.status)),
        escape_html(to_string(trial.config)));
    if (!is_ok || *trial.time_us >= best) continue;
    best = *trial.time_us;
    best_line += fmt::format(fmt::runtime(best_line.empty() ? "M{:.1f} {:.1f}" : "H{:.1f}V{:.1f}"),
                             x, y_of(best));
  }
  return svg +
         fmt::format(
             R"(<path class="best" d="{}H{}"/><text x="{}" y="188">trial 1</text><text x="{}" y="188" text-anchor="end">{}</text></svg>)",
             best_line, kLeft + kWidth, kLeft, kLeft + kWidth, trials.size());
}

std::string effects_chart(const std::vector<Trial>& trials, const Config& winner) {
  constexpr std::size_t kMostValuesShown = 8;
  std::map<std::string, std::map<Value, double>> best_of;
  double best = std::numeric_limits<double>::infinity();
  for (const Trial& trial : trials) {
    for (const auto& [name, value] : trial.time_us > 0 ? trial.config : Config()) {
      double& of_value = best_of[name].try_emplace(value, *trial.time_us).first->second;
      of_value = std::min(of_value, *trial.time_us);
      best = std::min(best, of_value);
    }
  }
  std::string html;
  for (auto& [name, values] : best_of) {
    if (values.size() < 2) continue;
    while (values.size() > kMostValuesShown)
      values.erase(std::max_element(values.begin(), values.end(), [](const auto& a, const auto& b) {
        return a.second < b.second;
      }));
    html += fmt::format("<tr><th>{}</th><td>", escape_html(name));
    for (const auto& [value, us] : values) {
      const bool has_won = winner.contains(name) && winner.at(name) == value;
      html += fmt::format(
          R"html(<span class="chip{}" style="--loss:{:.2f}">{}<small>+{:.0f}%</small></span>)html",
          has_won ? " won" : "", std::min(std::sqrt(us / best - 1), 1.0),
          escape_html(to_string(value)), 100 * (us / best - 1));
    }
    html += "</td></tr>";
  }
  return html.empty() ? "<p>No parameter was varied.</p>"
                      : R"(<table class="effects">)" + html + "</table>";
}

std::string stages_chart(const std::map<std::string, double>& stages_us) {
  double total = 0;
  for (const auto& stage : stages_us) total += stage.second;
  std::string html;
  for (const auto& [name, us] : stages_us)
    html += fmt::format("<tr><th>{}</th><td>{}</td></tr>", escape_html(name),
                        html_bar(us / total, format_us(us) + " µs"));
  return "<table>" + html + "</table>";
}

}  // namespace hone::cli
