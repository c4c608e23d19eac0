#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace hone {

/// Over the shorter of the two.
inline double dot(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.begin() + std::min(std::ssize(a), std::ssize(b)),
                               b.begin(), 0.0);
}

/// The factor L of a positive definite matrix L L' that grows by a row and a column at a time.
class Cholesky {
 public:
  const std::vector<double>& row(std::size_t index) const { return rows_[index]; }

  /// `before` is the new row, up to the diagonal.
  void append(std::span<const double> before, double diagonal) {
    std::vector<double> row = solve(before);
    row.push_back(std::sqrt(std::max(diagonal - dot(row, row), 1e-9)));
    rows_.push_back(std::move(row));
  }

  /// The x for which L x = b.
  std::vector<double> solve(std::span<const double> b) const {
    std::vector<double> x;
    x.reserve(b.size() + 1);
    for (const double given : b)
      x.push_back((given - dot(x, rows_[x.size()])) / rows_[x.size()].back());
    return x;
  }

  /// Of L L'.
  std::vector<std::vector<double>> inverse() const {
    std::vector<std::vector<double>> columns;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      std::vector<double> unit(rows_.size());
      unit[i] = 1;
      columns.push_back(solve(unit));
    }
    std::vector<std::vector<double>> product = columns;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j)
        product[i][j] = product[j][i] =
            dot(std::span(columns[i]).subspan(i), std::span(columns[j]).subspan(i));
    }
    return product;
  }

 private:
  std::vector<std::vector<double>> rows_;
};

}  // namespace hone
