#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "hone/argument.hpp"
#include "hone/device.hpp"
#include "hone/op/dtype.hpp"
#include "hone/op/integers.hpp"
#include "hone/op/source.hpp"

#pragma GCC visibility push(default)
namespace hone {

/// An address that is known only at the call: an offset into an operand or into the workspace.
struct Ref {
  static constexpr int kWorkspace = -1;

  int operand = kWorkspace;
  i64 offset = 0;

  Ref operator+(i64 bytes) const { return {operand, offset + bytes}; }
  bool operator==(const Ref&) const = default;
};

/// A kernel argument that the plan fixes. Its type must be that of the kernel's parameter.
struct Literal {
  DType type;
  Argument value;

  Literal(DType of_type, Argument bits) : type(of_type), value(bits) {}
  Literal(int number) : type(DType::i32), value(Argument::scalar(number)) {}
  Literal(i64 number) : type(DType::i64), value(Argument::scalar(number)) {}
  Literal(float number) : type(DType::f32), value(Argument::scalar(number)) {}
  Literal(double number) : type(DType::f64), value(Argument::scalar(number)) {}
};

/// A kernel argument that is a scalar operand of the call.
struct ScalarOperand {
  int operand;
};

/// A kernel argument that describes a tensor to TMA. Dimensions go innermost first.
struct TensorMap {
  Ref base;
  DType type;
  std::vector<i64> extents;
  std::vector<i64> stride_bytes;  ///< Of all dimensions but the innermost.
  std::vector<int> box;
  int swizzle_bytes = 0;  ///< 0, 32, 64 or 128.
};

using KernelArgument = std::variant<Ref, Literal, ScalarOperand, TensorMap>;

struct Dim3 {
  i64 x = 1;
  i64 y = 1;
  i64 z = 1;

  i64 volume() const { return x * y * z; }
};

/// Bytes to copy into one of a kernel's variables. The rest of the variable is zeroed.
struct VariableFill {
  Ref source;
  i64 bytes;
};

/// Consecutive arguments of a launch, which the kernel takes as the members of one struct.
struct StructArgument {
  std::size_t first;
  std::vector<int> offsets;  ///< In bytes, one for each member. They rise.
};

struct Launch {
  Kernel kernel;
  Dim3 grid;
  Dim3 block;
  Dim3 cluster = {};
  int shared_bytes = 0;
  std::vector<KernelArgument> arguments = {};
  /// The kernel loops over its work, so grid.x is cut down to the blocks that fit at once.
  bool persistent = false;
  /// It may start early, and calls wait_for_previous_kernel() before it reads that one's results.
  bool dependent = false;
  std::vector<VariableFill> fills = {};      ///< One for each of the kernel's `variables`.
  std::vector<StructArgument> structs = {};  ///< In the order of the arguments.
  /// All its blocks run at once, so they may wait for each other. It has no clusters.
  bool cooperative = false;

  /// How many parameters the kernel must have.
  std::size_t parameter_count() const;
};

/// A batch of row-major matrices. Strides count elements.
struct Matrices {
  Ref data;
  DType type;
  i64 row_stride;
  i64 batch_stride = 0;
  bool transposed = false;
};

/// c[m,n] = alpha a[m,k] b[k,n] + beta c, by the vendor's library. Sums are fp32, or fp64 for fp64.
struct Gemm {
  i64 m;
  i64 n;
  i64 k;
  i64 batch = 1;
  Matrices a;
  Matrices b;
  Matrices c;
  double alpha = 1;
  double beta = 0;
  bool allow_tf32 = false;
  /// A rank in the library's list of suggestions; past its end it means the first.
  int algorithm = 0;
  Ref scratch = {};
  i64 scratch_bytes = 0;
};

/// Calls into one of CUDA's libraries. It is for baselines: it needs a GPU, and cannot be captured.
struct LibraryCall {
  /// What the device lends while it binds the step. Memory lives as long as the bound step does.
  struct Library {
    std::function<void*(const char* name)> symbol;
    std::function<void*(i64 bytes)> allocate;
  };
  using Enqueue = std::function<void(std::span<void* const> buffers, Stream stream)>;

  std::string library;  ///< Such as "cublas".
  std::vector<Ref> buffers;
  std::function<Enqueue(const Library&)> bind;
};

using StepId = int;
using Work = std::variant<Launch, Gemm, LibraryCall>;

struct Step {
  std::string stage;
  Work work;
  std::vector<StepId> after;  ///< Earlier steps that must end first. All else may overlap.

  /// Every address that the step is given.
  std::vector<Ref> refs() const;
};

/// All the work of one call, as data.
class Plan {
 public:
  static constexpr i64 kWorkspaceAlignment = 256;

  struct Region {
    std::string name;
    i64 offset;
    i64 bytes;
  };

  /// Sets a part of the workspace aside. It holds garbage until a step writes it.
  Ref reserve(std::string name, i64 bytes);

  /// Adds a step that follows everything so far.
  StepId add(std::string stage, Work work);
  /// Adds a step that follows only `after`.
  StepId add(std::string stage, Work work, std::vector<StepId> after);

  /// Nests another plan, whose operand i is `operands[i]` here. It follows everything so far, or
  /// only `after`. Returns the steps that end it.
  std::vector<StepId> append(const Plan& inner, const std::vector<Ref>& operands,
                             const std::optional<std::vector<StepId>>& after = {});
  /// Sets aside what `inner` needs, for any number of append_in().
  Ref reserve_for(const Plan& inner);
  /// As append(), in workspace from reserve_for().
  std::vector<StepId> append_in(Ref workspace, const Plan& inner, const std::vector<Ref>& operands,
                                const std::optional<std::vector<StepId>>& after = {});

  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<Region>& regions() const { return regions_; }
  i64 workspace_bytes() const { return workspace_bytes_; }

  /// The steps that no other waits for.
  const std::vector<StepId>& ends() const { return ends_; }
  /// Whether any two steps may overlap.
  bool has_branches() const;
  bool uses_gemm() const;
  bool is_cooperative() const;
  /// One for each launch, in order.
  std::vector<Kernel> kernels() const;

 private:
  std::vector<Step> steps_;
  std::vector<StepId> ends_;
  std::vector<Region> regions_;
  i64 workspace_bytes_ = 0;
};

}  // namespace hone
#pragma GCC visibility pop
