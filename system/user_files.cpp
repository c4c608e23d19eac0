#include "system/user_files.hpp"

#include <iconv.h>
#include <zlib.h>

#include <memory>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "system/files.hpp"

namespace hone {
namespace {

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

}  // namespace

std::string read_bytes(const std::filesystem::path& path, i64 limit) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) reject("cannot read {}: {}", path.string(), last_system_error());
  constexpr unsigned kPiece = 1 << 18;
  gzbuffer(file.get(), kPiece);
  std::string bytes;
  for (int count = kPiece; count == kPiece;) {
    const std::size_t before = bytes.size();
    bytes.resize(before + kPiece);
    count = gzread(file.get(), &bytes[before], kPiece);
    int status = Z_OK;
    if (const char* message = gzerror(file.get(), &status); status != Z_OK)
      reject("cannot read {}", message);
    bytes.resize(before + count);
    if (std::ssize(bytes) > limit)
      reject("{} is over the limit of {}", path.string(), format_bytes(limit));
  }
  return bytes;
}

std::string read_text(const std::filesystem::path& path, i64 limit) {
  std::string text = read_bytes(path, limit);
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
