#include "system/user_files.hpp"

#include <iconv.h>
#include <zlib.h>

#include <memory>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "system/files.hpp"

namespace hone {
namespace {

constexpr int kPieceBytes = 1 << 18;
constexpr i64 kSmallFileBytes = 32 << 20;

std::string from_utf16(std::string bytes, const std::filesystem::path& path) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0)
    reject("{} starts as UTF-16 but does not go on so. Save it as UTF-8", path.string());
  text.resize(text.size() - out_left);
  return text;
}

/// Reads to the end, and appends to `bytes` for as long as that stays within `most_kept`. Returns
/// the whole size.
i64 read_rest(gzFile file, const std::filesystem::path& path, i64 limit, bool is_text,
              i64 most_kept, std::string& bytes) {
  // Real text packs at well under 100 to 1, and gzip reaches 1000 to 1.
  constexpr i64 kMostTextRatio = 300;
  std::string piece(kPieceBytes, '\0');
  i64 size = 0;
  for (int count = kPieceBytes; count == kPieceBytes;) {
    count = gzread(file, piece.data(), kPieceBytes);
    int status = Z_OK;
    if (const char* message = gzerror(file, &status); status != Z_OK)
      reject("cannot read {}", message);
    size += count;
    if (size > limit) reject("{} is over the limit of {}", path.string(), format_bytes(limit));
    if (const i64 packed = is_text && size > kSmallFileBytes ? gzoffset(file) : -1;
        packed > 0 && size > kMostTextRatio * packed)
      reject("{} unzips to over the limit of {} times its size", path.string(), kMostTextRatio);
    if (size <= most_kept) bytes.append(piece, 0, count);
  }
  return size;
}

std::string read_within(const std::filesystem::path& path, i64 limit, bool is_text) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) reject("cannot read {}: {}", path.string(), last_system_error());
  gzbuffer(file.get(), kPieceBytes);
  // A large file is measured before it is kept. A pipe can be read only once.
  std::error_code ignored;
  const i64 most_kept = is_regular_file(path, ignored) ? kSmallFileBytes : limit;
  std::string bytes;
  const i64 size = read_rest(file.get(), path, limit, is_text, most_kept, bytes);
  if (size <= most_kept) return bytes;
  bytes.clear();
  bytes.reserve(size);
  if (gzrewind(file.get()) != 0) reject("cannot read {}: {}", path.string(), last_system_error());
  read_rest(file.get(), path, limit, is_text, limit, bytes);
  return bytes;
}

}  // namespace

std::string read_bytes(const std::filesystem::path& path, i64 limit) {
  return read_within(path, limit, false);
}

std::string read_text(const std::filesystem::path& path, i64 limit) {
  std::string text = read_within(path, limit, true);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    text = from_utf16(std::move(text), path);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\r') == std::string::npos) return text;
  std::size_t kept = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
  return text;
}

}  // namespace hone
