#include "device/host/loaded_kernel.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <numeric>

#include "core/fail.hpp"
#include "device/host/fiber_block.hpp"
#include "device/launch_rules.hpp"
#include "system/files.hpp"

namespace hone::host {
namespace {

// It is loaded from memory because /tmp is often mounted noexec. The loader takes two files of one
// name for the same file, and descriptors' numbers recur, so a link gives it a name of its own.
void* open_from_memory(std::string_view image) {
  const Descriptor file(memfd_create("hone-kernel", MFD_CLOEXEC));
  if (file.get() < 0 || write(file.get(), image.data(), image.size()) != std::ssize(image)) {
    fail(ErrorKind::launch, "cannot load a kernel: {}", last_system_error());
  }
  const TemporaryFolder folder;
  const std::filesystem::path link = folder.path() / "kernel.so";
  std::error_code ignored;
  std::filesystem::create_symlink(fmt::format("/proc/self/fd/{}", file.get()), link, ignored);
  void* library = dlopen(link.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorKind::launch, "cannot load a kernel: {}", dlerror());
  return library;
}

Index to_index(const Dim3& size) {
  return {static_cast<unsigned>(size.x), static_cast<unsigned>(size.y),
          static_cast<unsigned>(size.z)};
}

/// Visits 0 to count - 1 in a shuffled order, with no list of them.
class ShuffledOrder {
 public:
  ShuffledOrder(std::uint64_t count, std::mt19937_64& random)
      : count_(count), position_(random() % count), stride_(random() % count) {
    while (std::gcd(stride_, count_) != 1) ++stride_;
  }

  std::uint64_t next() { return position_ = (position_ + stride_) % count_; }

 private:
  std::uint64_t count_;
  std::uint64_t position_;
  std::uint64_t stride_;
};

}  // namespace

void LoadedKernel::Close::operator()(void* library) const { dlclose(library); }

LoadedKernel::LoadedKernel(const Binary& binary)
    : library_(open_from_memory(binary.image)),
      module_(static_cast<const Module*>(dlsym(library_.get(), kModuleSymbol))),
      variables_(static_cast<const Variable*>(dlsym(library_.get(), kVariablesSymbol))) {
  Dl_info info{};
  if (module_ == nullptr || dladdr(module_, &info) == 0) {
    fail(ErrorKind::launch, "cannot load a kernel: it was not built for the host device");
  }
  const auto* base = static_cast<const char*>(info.dli_fbase);
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(base);
  const auto* headers = reinterpret_cast<const ElfW(Phdr)*>(base + header->e_phoff);
  const auto arena = reinterpret_cast<std::uintptr_t>(module_->shared_arena);
  const std::uintptr_t arena_end = arena + kSharedArenaBytes;

  for (const auto& segment : std::span(headers, header->e_phnum)) {
    if (segment.p_type == PT_TLS) thread_local_bytes_ = segment.p_memsz;
    if (segment.p_type != PT_LOAD) continue;
    const Range range{reinterpret_cast<std::uintptr_t>(base + segment.p_vaddr), segment.p_memsz,
                      (segment.p_flags & PF_W) != 0};
    if (range.holds(arena, 1)) {
      segments_.push_back({range.start, arena - range.start, true});
      segments_.push_back({arena_end, range.start + range.bytes - arena_end, true});
    } else {
      segments_.push_back(range);
    }
  }
}

std::span<const int> LoadedKernel::parameter_bytes() const {
  return {module_->parameter_bytes, static_cast<std::size_t>(module_->parameter_count)};
}

// One byte of it is the prelude's own, and padding may follow that.
int LoadedKernel::static_shared_bytes() const {
  return static_cast<int>((thread_local_bytes_ - 1) / 32 * 32);
}

Range LoadedKernel::static_shared() const {
  module_->touch_static_shared();
  void* start = nullptr;
  dlinfo(library_.get(), RTLD_DI_TLS_DATA, &start);
  return {reinterpret_cast<std::uintptr_t>(start), thread_local_bytes_, true};
}

void LoadedKernel::check(const Launch& launch) const {
  for (std::size_t i = 0; i < launch.fills.size(); ++i) check_fill(launch, i, variables_[i].bytes);
  // The blocks of a cluster run together, so they cannot take turns with one copy of a variable.
  if (launch.cluster.volume() == 1) return;
  if (launch.cluster.volume() > kMaxClusterBlocks || static_shared_bytes() > 0 ||
      *module_->shared_is_fixed) {
    fail(ErrorKind::launch,
         "cannot launch {}: on the host device a cluster has up to {} blocks, whose shared memory "
         "is dynamic and declared within a function",
         launch.kernel.symbol(), kMaxClusterBlocks);
  }
}

void LoadedKernel::run(const Launch& launch, void* const* arguments,
                       std::span<const void* const> fills, AddressSpace memory,
                       std::uint64_t seed) const {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < fills.size(); ++i) {
    std::memset(variables_[i].address, 0, variables_[i].bytes);
    std::memcpy(variables_[i].address, fills[i], launch.fills[i].bytes);
  }
  const Dim3& cluster = launch.cluster;
  std::vector<Range> shared;
  for (i64 rank = 0; rank < cluster.volume(); ++rank) {
    const unsigned char* start = module_->shared_arena + (1 + rank) * kMaxSharedBytes;
    shared.push_back({reinterpret_cast<std::uintptr_t>(start),
                      static_cast<std::size_t>(launch.shared_bytes), true});
    memory.add("the dynamic shared memory", shared.back());
  }
  memory.add("the static shared memory", shared.emplace_back(static_shared()));
  for (const Range& segment : segments_) memory.add("", segment);

  std::mt19937_64 random(seed);
  FiberBlock block(to_index(launch.grid), to_index(launch.block), to_index(cluster), memory,
                   random());
  const std::function<void()> thread_body = [&] { module_->run_thread(arguments); };
  const Dim3 clusters{launch.grid.x / cluster.x, launch.grid.y / cluster.y,
                      launch.grid.z / cluster.z};
  ShuffledOrder order(clusters.volume(), random);

  *module_->block = &block;
  std::optional<std::string> fault;
  for (i64 done = 0; done < clusters.volume() && !fault; ++done) {
    for (const Range& range : shared) {
      std::memset(reinterpret_cast<void*>(range.start), kPoison, range.bytes);
    }
    const auto id = static_cast<i64>(order.next());
    fault = block.run(
        to_index({id % clusters.x, id / clusters.x % clusters.y, id / clusters.x / clusters.y}),
        thread_body);
  }
  *module_->block = nullptr;
  if (fault) fail(ErrorKind::fault, "{}, {}", launch.kernel.symbol(), *fault);
}

}  // namespace hone::host
