// The host device's twin of ptx/mbarrier.cuh. The copies that report to a barrier happen only when
// a thread has to wait for it.
#pragma once

#include "common/types.cuh"

namespace hone {

class alignas(8) Mbarrier {
 public:
  HONE_HARDWARE void init(int arrivals) {
    host::check_access(this, sizeof *this, true);
    expected_ = missing_ = arrivals;
    bytes_ = 0;
    parity_ = 0;
    mark_ = kInitialised;
  }

  HONE_HARDWARE void arrive() { count(1, 0); }
  HONE_HARDWARE void arrive_expecting(int bytes) { count(1, bytes); }

  HONE_HARDWARE void wait(int phase) {
    check_initialised();
    while (parity_ == (phase & 1)) {
      host::block->complete(copies(), host::block->last_commit(copies()));
      if (parity_ == (phase & 1)) host::block->sleep(this, "an mbarrier");
    }
  }

  // The rest is for the twins of the copies.

  /// Puts off work.run() until someone waits here. It must then call count().
  template <class Work>
  HONE_HARDWARE void defer(const Work& work) {
    check_initialised();
    host::defer(copies(), work);
    host::block->commit(copies());
    host::block->wake(this);
  }

  HONE_HARDWARE void count(int arrivals, int bytes) {
    check_initialised();
    if (arrivals > missing_) host::fault("more arrivals at an mbarrier than it expects");
    missing_ -= arrivals;
    bytes_ += bytes;
    if (missing_ != 0 || bytes_ != 0) return;
    missing_ = expected_;
    parity_ ^= 1;
    host::block->wake(this);
  }

 private:
  static constexpr u32 kInitialised = 0x2A;
  static constexpr char kCopies[] = "copy to shared memory";

  HONE_HARDWARE host::Queue copies() const { return {this, kCopies}; }

  HONE_HARDWARE void check_initialised() const {
    host::check_access(this, sizeof *this, true);
    if (mark_ != kInitialised) host::fault("use of an mbarrier that is not initialised");
  }

  i32 expected_ : 16;
  i32 missing_ : 16;
  i32 bytes_ : 24;
  u32 parity_ : 1;
  u32 mark_ : 7;
};

}  // namespace hone
