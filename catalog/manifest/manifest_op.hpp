#pragma once

#include "catalog/manifest/callers_data.hpp"
#include "catalog/manifest/manifest.hpp"

namespace hone {

using manifest::read_manifest;

/// A manifest as the description that the engine takes of any op.
class ManifestOp final : public Op {
 public:
  explicit ManifestOp(manifest::Manifest manifest);
  /// For with_scalars() and with_test_data().
  ManifestOp(const ManifestOp& op, Config scalars, std::optional<manifest::CallersData> data);

  const std::string& key() const override { return key_; }
  std::string manifest() const override { return manifest_->path; }
  const std::string& edition() const override { return manifest_->edition; }
  std::vector<std::string> warnings() const override { return manifest_->warnings; }
  std::shared_ptr<const Op> with_scalars(const Config& values) const override;
  std::shared_ptr<const Op> with_test_data(const std::string& folder) const override;
  std::string test_data() const override { return data_ ? data_->folder().string() : ""; }

  Problem example() const override;
  void validate(const Problem& problem) const override;
  std::vector<Operand> operands(const Problem& problem) const override;
  Space space(const Problem& problem, const DeviceInfo& device) const override;
  /// The first value of each parameter or, if that breaks a constraint, the first config that does
  /// not.
  Config default_config(const Problem& problem, const DeviceInfo& device) const override;
  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override;
  std::vector<Check> checks(const Problem& problem) const override;
  std::vector<StageCost> cost(const Problem& problem) const override;

 private:
  bool is_constrained(const manifest::Variable& variable) const;
  /// The caller's value of a scalar, if that is not the manifest's.
  std::optional<Argument> callers_value(const manifest::Variable& scalar,
                                        const Problem& problem) const;
  Argument sample(const manifest::Variable& scalar, const Problem& problem) const;
  /// Of the fields, and of the scalars that constraints name.
  Config constraint_values(const Problem& problem) const;

  std::shared_ptr<const manifest::Manifest> manifest_;
  std::string key_;
  Config scalars_;
  std::optional<manifest::CallersData> data_;
};

}  // namespace hone
