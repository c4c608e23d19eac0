#include "cache/cache.hpp"

#include "cache/schema.hpp"
#include "core/fail.hpp"
#include "system/files.hpp"

namespace hone {
namespace {

namespace fs = std::filesystem;

fs::path default_cache_path() {
  if (const auto chosen = environment("HONE_CACHE")) return *chosen;
  if (const auto folder = environment("XDG_CACHE_HOME")) return fs::path(*folder) / "hone/cache.db";
  return fs::path(environment("HOME").value_or(".")) / ".cache/hone/cache.db";
}

}  // namespace

Cache::Cache(const fs::path& path, std::chrono::milliseconds patience, Access access)
    : path_(fs::absolute(path.empty() ? default_cache_path() : path)),
      patience_(patience),
      access_(access) {}

Database* Cache::for_reading() {
  std::error_code ignored;
  if (database_) database_->get_past_hot_journal();
  if (!database_ && fs::exists(path_, ignored)) {
    if (fs::is_directory(path_, ignored)) {
      fail(ErrorKind::cache, "the cache must be a file, but {} is a folder. Try {}", path_.string(),
           (path_ / "cache.db").string());
    }
    Database opened(path_,
                    access_ == Access::read_only ? Database::Mode::read : Database::Mode::write,
                    patience_);
    opened.get_past_hot_journal();
    if (has_schema(opened)) database_ = std::move(opened);
  }
  return database_ ? &*database_ : nullptr;
}

Database& Cache::for_writing() {
  if (access_ == Access::read_only)
    fail(ErrorKind::cache, "the cache {} is open only for reading", path_.string());
  if (for_reading() == nullptr) {
    std::error_code ignored;
    fs::create_directories(path_.parent_path(), ignored);
    Database opened(path_, Database::Mode::create, patience_);
    create_schema(opened);
    database_ = std::move(opened);
  }
  return *database_;
}

void Cache::transaction(const std::function<void()>& work) {
  const std::lock_guard lock(mutex_);
  if (in_transaction_) return work();
  in_transaction_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> ending(&in_transaction_,
                                                      [](bool* flag) { *flag = false; });
  for_writing().transaction(work);
}

}  // namespace hone
