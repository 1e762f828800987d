#include "cli/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <regex>

#include "cli/output.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::cli {
namespace {

using workload::refuse;

constexpr std::string_view magic = "\x93NUMPY";
/// NumPy itself refuses longer headers unless it is told to trust the file.
constexpr std::size_t max_header_bytes = 10000;

struct TypeCode {
  std::string_view code;
  DType type;
  std::size_t word_bytes;  ///< The unit of byte order.
};
constexpr std::array type_codes{TypeCode{"f2", DType::f16, 2},   TypeCode{"f4", DType::f32, 4},
                                TypeCode{"f8", DType::f64, 8},   TypeCode{"c8", DType::c64, 4},
                                TypeCode{"c16", DType::c128, 8}, TypeCode{"i1", DType::s8, 1},
                                TypeCode{"u1", DType::u8, 1},    TypeCode{"i2", DType::s16, 2},
                                TypeCode{"i4", DType::s32, 4},   TypeCode{"i8", DType::s64, 8}};

std::string take(std::ifstream& file, std::size_t count) {
  std::string bytes(count, '\0');
  if (!file.read(bytes.data(), static_cast<std::streamsize>(count))) refuse("the file is truncated inside its header");
  return bytes;
}

std::string read_header(std::ifstream& file) {
  const std::string start = take(file, magic.size() + 2);
  if (start.starts_with("PK")) refuse("it is a .npz archive; save the array with numpy.save");
  if (!start.starts_with(magic)) refuse("it is no .npy file");
  const int major = static_cast<unsigned char>(start[magic.size()]);
  if (major < 1 || major > 3) refuse("it has version {} of the .npy format; versions 1 to 3 are known", major);
  const std::string length_bytes = take(file, major == 1 ? 2 : 4);
  std::size_t length = 0;
  for (std::size_t index = length_bytes.size(); index-- > 0;)
    length = 256 * length + static_cast<unsigned char>(length_bytes[index]);
  if (length > max_header_bytes) refuse("its header has {} bytes, and the limit is {}", length, max_header_bytes);
  return take(file, length);
}

std::string field(const std::string& header, const std::string& key, const std::string& value_pattern) {
  std::smatch match;
  if (!std::regex_search(header, match, std::regex("['\"]" + key + "['\"] ?: ?" + value_pattern))) {
    refuse("its header has no plain '{}'", key);
  }
  return match[1];
}

std::vector<std::int64_t> parse_shape(const std::string& text) {
  std::vector<std::int64_t> shape;
  const std::regex item("[^, L]+");  // Python 2 wrote an L after a long integer.
  for (std::sregex_iterator match(text.begin(), text.end(), item); match != std::sregex_iterator(); ++match) {
    const std::string digits = match->str();
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), shape.emplace_back());
    if (error != std::errc{} || stop != digits.data() + digits.size() || shape.back() < 0)
      refuse("its shape ({}) is not valid", text);
  }
  return shape;
}

Array read_array(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t file_bytes = std::filesystem::file_size(path, error);
  if (error) refuse("{}", error == std::errc::not_supported ? "it must be a regular file" : error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("{}", std::generic_category().message(errno));
  const std::string header = read_header(file);
  const std::string description = field(header, "descr", R"(['"]([<>=|][^'"]{1,16})['"])");
  const auto* const code = std::ranges::find(type_codes, description.substr(1), &TypeCode::code);
  if (code == type_codes.end())
    refuse("its type is '{}'; save it as float16 to float64, complex64, complex128, uint8, or int8 to int64",
           description);
  Array array{.type = code->type,
              .shape = parse_shape(field(header, "shape", R"(\(([^)]{0,400})\))")),
              .is_fortran_order = field(header, "fortran_order", "(True|False)") == "True"};
  const std::uintmax_t present = file_bytes - static_cast<std::uintmax_t>(file.tellg());
  if (present < array.bytes())
    refuse("the file is truncated: its shape needs {} bytes of data, but it has {}", array.bytes(), present);
  array.data.resize(array.bytes());
  if (!file.read(reinterpret_cast<char*>(array.data.data()), std::ssize(array.data)))
    refuse("its data could not be read");
  for (std::size_t word = 0; description[0] == '>' && word < array.data.size(); word += code->word_bytes) {
    std::reverse(array.data.data() + word, array.data.data() + word + code->word_bytes);
  }
  return array;
}

}  // namespace

std::vector<std::int64_t> Array::strides() const {
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t step = 0; step < shape.size(); ++step) {
    const std::size_t dimension = is_fortran_order ? step : shape.size() - 1 - step;
    strides[dimension] = stride;
    stride *= shape[dimension];
  }
  return strides;
}

std::size_t Array::bytes() const {
  std::int64_t product = bits_of(type) / 8;
  for (const std::int64_t extent : shape) {
    if (extent != 0 && __builtin_mul_overflow(product, extent, &product))
      refuse("the shape ({}) overflows 64 bits", fmt::join(shape, ", "));
  }
  return std::ranges::count(shape, 0) == 0 ? static_cast<std::size_t>(product) : 0;
}

Array read_npy(const std::filesystem::path& path) {
  try {
    return read_array(path);
  } catch (const Error& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

void check_npy_type(DType type) {
  if (std::ranges::count(type_codes, type, &TypeCode::type) == 0) refuse("a .npy file cannot hold {}", name_of(type));
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  check_npy_type(array.type);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                                   std::ranges::find(type_codes, array.type, &TypeCode::type)->code,
                                   array.is_fortran_order ? "True" : "False", fmt::join(array.shape, ", "),
                                   array.shape.size() == 1 ? "," : "");
  constexpr std::size_t data_alignment = 64;
  header.append(data_alignment - 1 - (magic.size() + 4 + header.size()) % data_alignment, ' ') += '\n';
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(header.size() % 256),
                                               static_cast<char>(header.size() / 256)};
  write_file(path, {magic,
                    {version_and_length.data(), version_and_length.size()},
                    header,
                    {reinterpret_cast<const char*>(array.data.data()), array.data.size()}});
}

}  // namespace gemmsmith::cli
