#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "core/fail.hpp"
#include "system/files.hpp"

// Each step here returns whether it worked, and leaves the cause in errno if not.

namespace hone {
namespace {

namespace fs = std::filesystem;

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

/// Such as /dev/fd/1, which stands for a stream that is open and not for a file's name.
bool is_own_descriptor(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored) &&
         fs::equivalent(path.parent_path(), "/proc/self/fd", ignored);
}

/// Where symbolic links lead, whether or not anything is there yet.
fs::path end_of_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int links = 0;
       links < kMostLinks && fs::is_symlink(path, ignored) && !is_own_descriptor(path); ++links)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

bool inherit_access(int descriptor, const struct stat& old) {
  // Only root may give a file away, but a member may keep its group.
  if (fchown(descriptor, old.st_uid, old.st_gid) != 0)
    std::ignore = fchown(descriptor, static_cast<uid_t>(-1), old.st_gid);
  return fchmod(descriptor, old.st_mode & 0777U) == 0;
}

bool write_and_rename(const fs::path& target, std::string_view bytes, const struct stat* old) {
  std::random_device random;
  const fs::path draft = target.parent_path() / fmt::format(".hone-{:x}{:x}", random(), random());
  const int file =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old == nullptr ? 0666 : 0600);
  if (file < 0) return false;
  // The old contents go only when the new are on the disk. A network disk may fail as late as
  // close.
  const bool is_written = write_all(file, bytes) &&
                          (old == nullptr || (inherit_access(file, *old) && fsync(file) == 0));
  if (close(file) == 0 && is_written && std::rename(draft.c_str(), target.c_str()) == 0)
    return true;
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  return false;
}

/// Takes the space first, so that a full disk leaves the old contents.
bool overwrite(int file, std::string_view bytes) {
  errno = bytes.empty() ? 0 : posix_fallocate(file, 0, std::ssize(bytes));
  return errno == 0 && write_all(file, bytes) && ftruncate(file, std::ssize(bytes)) == 0 &&
         fsync(file) == 0;
}

bool write_to(const fs::path& target, std::string_view bytes) {
  if (is_own_descriptor(target)) {
    std::fflush(stdout);
    return write_all(std::stoi(target.filename()), bytes);
  }
  // Opening it also refuses a file that is write-protected, which a rename would not.
  const Descriptor file(open(target.c_str(), O_WRONLY | O_CLOEXEC));
  if (file.get() < 0) return errno == ENOENT && write_and_rename(target, bytes, nullptr);
  struct stat old {};
  if (fstat(file.get(), &old) != 0) return false;
  if (!S_ISREG(old.st_mode)) return write_all(file.get(), bytes);
  if (write_and_rename(target, bytes, &old)) return true;
  // Its folder is not ours to change, or it is mounted by itself in a container.
  const bool is_fixed = errno == EACCES || errno == EPERM || errno == EROFS || errno == EBUSY;
  return is_fixed && overwrite(file.get(), bytes);
}

}  // namespace

void write_file(const fs::path& path, std::string_view bytes) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  if (!write_to(end_of_links(path), bytes))
    fail(ErrorKind::unavailable, "cannot write {}: {}", path.string(), last_system_error());
}

}  // namespace hone
