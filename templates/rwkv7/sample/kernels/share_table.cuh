// Up to 1024 integer shares in shared memory, and the search of their prefix sums.
//
// Constants: THREADS.
#pragma once

#include "common/tile/reduce.cuh"
#include "rwkv7/sample/kernels/layout.hpp"

namespace hone::rwkv7_op {

/// The whole block calls these, and every thread gets the same results.
class ShareTable {
 public:
  struct Shared {
    u64 shares[kSampleColumns];
    u64 of_groups[kSampleColumns / 32];
  };

  struct Place {
    int index;
    u64 offset;  ///< Within its share.
  };

  __device__ __forceinline__ explicit ShareTable(Shared& shared) : shared_(shared) {}

  /// With share(index) for each index below `count`. Returns their sum.
  template <class Share>
  __device__ __forceinline__ u64 fill(int count, Share share) {
    const int groups = pieces(count, 32);
    __syncthreads();
#pragma unroll 1
    for (int index = thread_id(); index < 32 * groups; index += THREADS) {
      const u64 own = index < count ? share(index) : 0;
      shared_.shares[index] = own;
      const u64 sum = sum_over_lanes(own);
      if (lane_id() == 0) shared_.of_groups[index / 32] = sum;
    }
    __syncthreads();
    of_group_ = lane_id() < groups ? shared_.of_groups[lane_id()] : 0;
    return sum_over_lanes(of_group_);
  }

  __device__ __forceinline__ u64 operator[](int index) const { return shared_.shares[index]; }

  /// Where `offset` lies when the shares are laid end to end. It is less than their sum.
  __device__ __forceinline__ Place find(u64 offset) const {
    const Place group = find_lane(of_group_, offset);
    const Place within = find_lane(shared_.shares[32 * group.index + lane_id()], group.offset);
    return {32 * group.index + within.index, within.offset};
  }

 private:
  __device__ __forceinline__ static Place find_lane(u64 share, u64 offset) {
    u64 end = share;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const u64 earlier = __shfl_up_sync(kAllLanes, end, distance);
      if (lane_id() >= distance) end += earlier;
    }
    const int lane = __ffs(static_cast<int>(__ballot_sync(kAllLanes, end > offset ? 1 : 0))) - 1;
    return {lane, offset - __shfl_sync(kAllLanes, end - share, lane)};
  }

  Shared& shared_;
  u64 of_group_ = 0;  ///< The sum of the lane's group of 32.
};

}  // namespace hone::rwkv7_op
