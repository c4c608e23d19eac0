#include "catalog/manifest/npy.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/half_floats.hpp"
#include "core/scalars.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"

namespace hone::manifest {
namespace {

struct NpyHeader {
  char kind = 0;  ///< f, c, i, u or b.
  int bytes = 0;  ///< Of each part of a complex number.
  bool is_big_endian = false;
  bool is_fortran = false;
  std::vector<i64> extents;
  std::string_view data;
};

/// What stands between `open` and `close` after a key of the header's dictionary.
std::string_view value_after(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t at = header.find(key);
  const std::size_t start = at == std::string_view::npos ? at : header.find(open, at + key.size());
  if (start == std::string_view::npos) return "?";
  return header.substr(start + 1, header.find(close, start + 1) - start - 1);
}

NpyHeader parse_header(std::string_view file, const std::string& name) {
  if (file.size() < 12 || !file.starts_with("\x93NUMPY"))
    reject("{} is not a .npy file. Write it with numpy.save", name);
  const std::size_t length_bytes = file[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &file[8], length_bytes);
  if (8 + length_bytes + length > file.size()) reject("{} is cut short", name);
  const std::string_view text = file.substr(8 + length_bytes, length);
  const std::string_view type = value_after(text, "'descr'", '\'', '\'');
  const std::array known = {"f2", "f4", "f8", "i1", "i2", "i4", "i8",
                            "u1", "u2", "u4", "u8", "b1", "c8", "c16"};
  if (type.size() < 3 || std::find(known.begin(), known.end(), type.substr(1)) == known.end())
    reject("{} holds {}, and must hold numbers or booleans", name, quote(type));
  NpyHeader header{type[1],
                   type.ends_with("c16") ? 8
                   : type[1] == 'c'      ? 4
                                         : type[2] - '0',
                   type[0] == '>',
                   trim(value_after(text, "'fortran_order'", ':', ',')) == "True",
                   {},
                   file.substr(8 + length_bytes + length)};
  for (const std::string_view extent : split(value_after(text, "'shape'", '(', ')'), ',')) {
    if (trim(extent).empty()) continue;
    const Value value = parse_value(trim(extent));
    if (!std::holds_alternative<i64>(value) || std::get<i64>(value) < 0)
      reject("{} has a damaged header", name);
    header.extents.push_back(std::get<i64>(value));
  }
  return header;
}

long double element_at(const NpyHeader& header, i64 index) {
  std::array<char, 8> bytes{};
  std::copy_n(&header.data[index * header.bytes], header.bytes, bytes.begin());
  if (header.is_big_endian) std::reverse(bytes.begin(), bytes.begin() + header.bytes);
  const auto bits = std::bit_cast<std::uint64_t>(bytes);
  const int unused = 64 - 8 * header.bytes;
  if (header.kind == 'i') return static_cast<i64>(bits << unused) >> unused;
  if (header.kind != 'f' && header.kind != 'c') return bits;
  if (header.bytes == 2) return widen_f16(bits);
  return header.bytes == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                           : std::bit_cast<double>(bits);
}

i64 fortran_index(const std::vector<i64>& extents, i64 c_index) {
  i64 index = 0;
  for (auto extent = extents.rbegin(); extent != extents.rend(); c_index /= *extent++)
    index = index * *extent + c_index % *extent;
  return index;
}

}  // namespace

std::string read_npy(const std::filesystem::path& path, DType type, i64 count,
                     const Format* format) {
  const std::string file = read_bytes(path, 16 * count + (i64{64} << 20));
  const NpyHeader header = parse_header(file, path);
  const int parts = format != nullptr ? format->parts : 1;
  if ((header.kind == 'c') != (parts == 2))
    reject("{} must hold {} numbers, as the array does", path.string(),
           parts == 2 ? "complex" : "real");
  if (format != nullptr && format->is_fp8() && (header.kind != 'u' || header.bytes != 1))
    reject("{} must hold the bytes of {} as uint8", path.string(), format->name);
  double elements = parts;
  for (const i64 extent : header.extents) elements *= static_cast<double>(extent);
  if (elements != static_cast<double>(count))
    reject("{} has {:.0f} elements, and this shape needs {}", path.string(), elements / parts,
           count / parts);
  if (std::ssize(header.data) < count * header.bytes) reject("{} is cut short", path.string());

  std::string bytes(count * size_of(type), '\0');
  for (i64 index = 0; index < count; ++index) {
    const long double value = element_at(
        header, header.is_fortran
                    ? parts * fortran_index(header.extents, index / parts) + index % parts
                    : index);
    const std::optional<std::uint64_t> bits = bits_as(type, value);
    if (!bits)
      reject("{} has {}, which {} cannot hold", path.string(), static_cast<double>(value),
             to_string(type));
    std::memcpy(&bytes[index * size_of(type)], &*bits, size_of(type));
  }
  return bytes;
}

}  // namespace hone::manifest
