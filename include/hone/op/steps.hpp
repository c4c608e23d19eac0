// Steps that any workload, or its checks, can use.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hone/op/op.hpp"

#pragma GCC visibility push(default)
namespace hone {

/// The sources of hone's own kernels, which are built into the library.
std::shared_ptr<const SourceTree> template_sources();

/// A type's name, as a constant of a kernel.
inline Value type_constant(DType type) { return std::string(to_string(type)); }

/// A launch of a kernel from template_sources() that covers `count` items with for_each_index().
Launch launch_over(i64 count, std::string file, std::string entry, Config constants,
                   std::vector<KernelArgument> arguments);

/// `uniform` is from 0 to 1. `sparse` is normal where it is not zero.
enum class Distribution { normal, cauchy, bernoulli, sparse, uniform };

/// offset + scale * (a draw from the distribution).
struct RandomValues {
  Distribution distribution = Distribution::normal;
  float scale = 1;
  float offset = 0;
  float chance = 1;  ///< Of a draw that is not zero, for the distributions that have zeros.
};

Launch fill_step(Ref out, DType type, i64 count, const RandomValues& values, i64 seed);

/// Integers from `least` to `most`, each as likely as any other.
Launch fill_integers_step(Ref out, DType type, i64 count, i64 least, i64 most, i64 seed);

/// Zeroes `count` words.
Launch clear_step(Ref counters, i64 count);

Launch convert_step(Ref out, DType to, Ref in, DType from, i64 count);

struct Tolerance {
  float absolute;
  float relative;
};

/// Scores each element against an array of `expected_type`. NaN scores infinity.
Launch compare_step(Ref actual, DType type, Ref expected, i64 count, Tolerance tolerance, Ref score,
                    DType expected_type = DType::f32);

/// Scores the RMS error of each run of about 2048 elements, against an fp32 array and its RMS
/// there. A run's elements are neighbours, or if `interleaves` they are spread over the array.
Launch compare_runs_step(Ref actual, DType type, Ref expected, i64 count, bool interleaves,
                         Tolerance tolerance, Ref score);

/// An element may be off by absolute + of_typical_size * typical + relative * |expected|, where
/// `typical` is the typical size of all that is expected.
struct SizedTolerance {
  float absolute = 0;
  float of_typical_size = 0;
  float relative = 0;
  bool saturates = false;  ///< An infinity of f16 counts as its largest value.
};

constexpr i64 kSizeCountsBytes = 2048 * 8;

/// Counts an array's values by their binary exponents, into kSizeCountsBytes at `counts`.
void add_size_counts(Plan& plan, Ref counts, Ref values, DType type, i64 count);

/// As compare_step(), given the counts of what is expected. Without `actual` it scores zeros.
Launch sized_compare_step(std::optional<Ref> actual, DType type, Ref expected, i64 count,
                          Ref counts, SizedTolerance tolerance, Ref score);

/// Scores the RMS error against an fp64 array, where `allowed` times that of rounding it scores 1.
void add_rms_score(Plan& plan, Ref actual, DType type, Ref exact, i64 count, double allowed,
                   Ref score);

}  // namespace hone
#pragma GCC visibility pop
