#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <random>

#include "hone/catalog.hpp"
#include "runtime/runtime.hpp"
#include "system/files.hpp"

namespace hone::test {

bool has_gpu();

/// Its cache is shared by all tests and kept between runs, and holds only binaries.
Runtime& runtime_for(DeviceId device);

/// The files in tests/kernels, with the templates and any more.
std::shared_ptr<const SourceTree> test_sources(std::vector<SourceTree::File> more = {});

/// Passes if `action` throws this kind of Error with all of these in its message.
testing::AssertionResult fails_with(const std::function<void()>& action, ErrorKind kind,
                                    const std::vector<std::string>& fragments = {});

/// An array on a device.
class Array {
 public:
  template <class T>
  Array(Device& device, const std::vector<T>& values)
      : device_(&device),
        bytes_(static_cast<i64>(values.size() * sizeof(T))),
        memory_(device.allocate(bytes_)) {
    device.upload(memory_.get(), values.data(), bytes_);
  }

  template <class T>
  std::vector<T> read() const {
    std::vector<T> values(bytes_ / sizeof(T));
    device_->download(values.data(), memory_.get(), bytes_);
    return values;
  }

  void* data() const { return memory_.get(); }
  Operand operand(std::string name) const {
    return {std::move(name), Role::inout, DType::u8, {bytes_}, 256};
  }

 private:
  Device* device_;
  i64 bytes_;
  std::shared_ptr<void> memory_;
};

/// Runs a plan whose operands, named a0, a1 and so on, are the arrays.
void run_plan(Runtime& runtime, const Plan& plan, const std::vector<Array>& arrays);
void run_work(Runtime& runtime, Work work, const std::vector<Array>& arrays);

/// Runs the op's own checks, or just the first few, with the default config and any changes to it.
testing::AssertionResult passes_checks(Runtime& runtime, const std::string& op,
                                       const std::string& shape, const Config& changes = {},
                                       int most_checks = 100);

/// A valid config, drawn at random but for those parameters that affect accuracy.
Config random_config(const Problem& problem, const DeviceInfo& device, std::mt19937& random,
                     const Config& fixed = {});

/// For tests that run on the host device and, where there is one, on a GPU.
class OnEachDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;

  static DeviceId id() { return is_host() ? DeviceId::host() : DeviceId::cuda(); }
  static bool is_host() { return GetParam() == std::string_view("host"); }
  static Runtime& runtime() { return runtime_for(id()); }
  static Device& device() { return runtime().device(); }
};

class OnGpu : public testing::Test {
 protected:
  void SetUp() override;

  static Runtime& runtime() { return runtime_for(DeviceId::cuda()); }
  static Device& device() { return runtime().device(); }
};

}  // namespace hone::test

#define HONE_ON_EACH_DEVICE(suite)                                  \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("host", "gpu"), \
                           [](const auto& test) { return test.param; })
