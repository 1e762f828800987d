// Multiplies .npy files, with NumPy's rules for shapes.
#include <fmt/format.h>

#include <algorithm>

#include "cli/npy.hpp"
#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "gemmsmith/gemmsmith.hpp"
#include "problem/types.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::cli {
namespace {

using workload::refuse;

/// The last two dimensions are the matrix, and a vector is a row. Batch dimensions are aligned at the right.
View view_of(const Array& array, const std::string& name) {
  if (array.shape.empty() || array.shape.size() > max_batch_rank + 2) {
    refuse("{} has {} dimensions; it must have 1 to {}", name, array.shape.size(), max_batch_rank + 2);
  }
  std::vector<std::int64_t> shape = array.shape;
  std::vector<std::int64_t> strides = array.strides();
  shape.insert(shape.begin(), max_batch_rank + 2 - shape.size(), 1);
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  View view{.rows = shape[max_batch_rank],
            .columns = shape.back(),
            .layout = {.type = array.type, .row_stride = strides[max_batch_rank], .column_stride = strides.back()}};
  std::copy_n(shape.begin(), max_batch_rank, view.batch.extents.begin());
  std::copy_n(strides.begin(), max_batch_rank, view.layout.batch_strides.begin());
  return view;
}

/// The wider float, in which an integer counts as the float that NumPy takes for it. Integers alone give s64, since
/// their sums seldom fit their own type.
DType result_type(DType a, DType b) {
  if (detail::is_integer(a) && detail::is_integer(b)) return DType::s64;
  for (DType* const type : {&a, &b}) {
    if (detail::is_integer(*type))
      *type = bits_of(*type) == 8 ? DType::f16 : bits_of(*type) == 16 ? DType::f32 : DType::f64;
  }
  return bits_of(a) < bits_of(b) ? b : a;
}

/// A file's array, on the device.
struct Input {
  Array array;
  Buffer buffer;
  View view;

  Input(const Device& device, const std::string& path)
      : array(read_npy(path)), buffer(device, array.data.size()), view(view_of(array, path)) {
    buffer.write(array.data);
    array.data = {};
    view.data = buffer.memory();
  }
};

/// C has the result's shape, which lacks the dimension that a vector lacks.
View addend_of(const Input& c, bool a_is_vector, bool b_is_vector) {
  View view = c.view;
  if (a_is_vector == b_is_vector) return view;
  std::ranges::rotate(view.batch.extents, view.batch.extents.begin() + 1);
  std::ranges::rotate(view.layout.batch_strides, view.layout.batch_strides.begin() + 1);
  if (c.view.batch[0] != 1) refuse("C has more dimensions than the result");
  view.batch.extents.back() = std::exchange(view.rows, 1);
  view.layout.batch_strides.back() = view.layout.row_stride;
  return b_is_vector ? view.transposed() : view;
}

}  // namespace

int run(const Options& options) {
  check_writable(options.d_file, {});
  const Device device = open_device(options);
  const Input a(device, options.a_file);
  Input b(device, options.b_file);
  if (b.array.shape.size() == 1) b.view = b.view.transposed();
  std::optional<Input> c;
  if (!options.c_file.empty()) c.emplace(device, options.c_file);

  Array result{.type = result_type(a.array.type, b.array.type)};
  if (c) result.type = result_type(result.type, c->array.type);
  if (const std::string& chosen = options.problem.at("d"); !chosen.empty()) result.type = parse<DType>(chosen);
  check_npy_type(result.type);
  const std::size_t rank = std::max({a.array.shape.size(), b.array.shape.size(), std::size_t{2}});
  for (std::size_t dimension = max_batch_rank + 2 - rank; dimension < max_batch_rank; ++dimension) {
    const std::int64_t left = a.view.batch[dimension];
    const std::int64_t right = b.view.batch[dimension];
    if (left != right && left != 1 && right != 1) {
      refuse("the batches of ({}) and ({}) do not broadcast: {} and {} must be equal, or one of them 1",
             fmt::join(a.array.shape, ", "), fmt::join(b.array.shape, ", "), left, right);
    }
    result.shape.push_back(left == 1 ? right : left);
  }
  result.shape.insert(result.shape.end(), {a.view.rows, b.view.columns});
  const Buffer output(device, result.bytes());
  View d = view_of(result, "D");
  d.data = output.memory();

  MatmulOptions settings{.alpha = options.alpha, .device = device};
  if (const std::string& math = options.problem.at("math"); !math.empty()) settings.numerics.math = parse<Math>(math);
  if (c) {
    settings.c = addend_of(*c, a.array.shape.size() == 1, b.array.shape.size() == 1);
    settings.beta = options.beta;
  }
  matmul(a.view, b.view, d, settings);
  result.data.resize(output.bytes());
  output.read(result.data);

  if (a.array.shape.size() == 1) result.shape.erase(result.shape.end() - 2);
  if (b.array.shape.size() == 1) result.shape.pop_back();
  write_npy(options.d_file, result);
  fmt::print(stderr, "wrote {}: ({}) {}, computed on {}\n", options.d_file, fmt::join(result.shape, ", "),
             name_of(result.type), device.name());
  return 0;
}

}  // namespace gemmsmith::cli
