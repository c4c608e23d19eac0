#pragma once

#include <functional>

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/qr/plan/method.hpp"

namespace hone::qr_op {

/// For matrices whose columns fit, 32 at a time, in the registers of a cluster: see factor.cuh.
class Strips final : public Method {
 public:
  struct Work {
    bool factors = false;
    bool forms_q = false;
  };

  static bool can_hold(int rows, const DeviceInfo& device);
  static Space space(int rows, bool may_round, const DeviceInfo& device);
  /// The team that is expected to be the fastest. `widest` has the most columns of a call's
  /// matrices.
  static Config default_config(const View& widest, Work work, const DeviceInfo& device);

  /// With `keeps_rows`, rows that are much smaller than the others stay accurate.
  Strips(int rows, const Config& config, bool keeps_rows = false);

  Plan geqrf(const View& h, Ref tau, const View& a) const override;
  Plan orgqr(const View& q, const View& h, Ref tau) const override;
  Plan qr(const std::optional<View>& q, const View& r, const View& a) const override;

 private:
  /// Some of the batch's matrices, with the workspace for them.
  struct Round {
    i64 first;
    i64 count;
    Ref panels;
    Ref counters;
  };

  int shared_bytes() const;
  bool fits_registers() const;
  bool fits_shared_memory(const DeviceInfo& device) const;
  bool fits(const DeviceInfo& device) const;
  double expected_time(const View& widest, Work work, const DeviceInfo& device) const;

  Plan in_rounds(const View& input, int widest, int panels,
                 const std::function<void(Plan&, const Round&)>& add_steps) const;
  void add_factor(Plan& plan, const Round& round, const View& out, std::optional<Ref> tau,
                  const View& a, int published) const;
  Launch form_step(const Round& round, const View& q, int panels) const;
  Launch launch(const char* file, const char* entry, const View& strips_of,
                std::vector<KernelArgument> arguments) const;
  int group_of(const Round& round) const;

  int tile_rows_;
  int held_;
  int cluster_;
  int warps_;
  int parts_;
  int registers_;
  int group_;
  bool keeps_rows_;
};

}  // namespace hone::qr_op
