#include "data/checks.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <numeric>

#include "backend/accuracy.hpp"
#include "backend/sparse_matrix.hpp"
#include "base/views.hpp"

namespace linreg {
namespace {

/// The most bytes that a view may hold or span, so that no sum of a few offsets overflows.
constexpr double kLargestView = 0x1p60;

void check_rows_match(const MatrixView& view, const char* name, Index rows) {
  check_view(view, name);
  if (view.rows != rows) fail(ErrorCode::invalid_argument, "X has ", rows, " rows, but ", name, " has ", view.rows);
}

void check_mask(const Mask& mask, Index rows) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  const int size = mask.element_size;
  if (mask.count != rows) fail(kCode, "X has ", rows, " rows, but the mask has ", mask.count);
  if (size != 1 && size != 2 && size != 4 && size != 8)
    fail(kCode, "an element of the mask must have 1, 2, 4 or 8 bytes, not ", size);
  if (mask.memory != Memory::host && mask.memory != Memory::device) fail(kCode, "the mask has an unknown memory kind");
  if (mask.data == nullptr) fail(kCode, "the mask is a null pointer");
  if (reinterpret_cast<std::uintptr_t>(mask.data) % size != 0)
    fail(kCode, "the mask is not aligned to its elements of ", size, " bytes");
  if (static_cast<double>(rows) * std::abs(static_cast<double>(mask.stride)) * size > kLargestView)
    fail(kCode, "the size of the mask overflows: its stride is ", mask.stride);
}

/// All that can be checked of a sparse X without reading its arrays.
void check_sparse(const MatrixView& x) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  static constexpr double kAnyElement = 0;
  const SparseArrays& arrays = x.sparse;
  check_view({&kAnyElement, x.type, x.memory, x.rows, x.cols, 0, 0}, "X");
  if (x.type != ElementType::f32 && x.type != ElementType::f64) fail(kCode, "a sparse X must be f32 or f64");
  if (arrays.format != Format::csr && arrays.format != Format::csc) fail(kCode, "X has an unknown format");
  for (const int size : {arrays.offset_size, arrays.index_size}) {
    if (size != 4 && size != 8) fail(kCode, "the offsets and indices of X must have 4 or 8 bytes, not ", size);
  }
  if (arrays.base > 1) fail(kCode, "the offsets and indices of X must count from 0 or 1");
  if (arrays.count < 0) fail(kCode, "X cannot have ", arrays.count, " entries");
  const auto [values, offsets, indices] = arrays_of(x);
  check_view(offsets, "the array of X's offsets");
  if (arrays.count == 0) return;
  check_view(values, "the array of X's values");
  check_view(indices, "the array of X's indices");
}

/// Physical memory, or less under a limit on the process or its container.
double host_memory() {
  double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0) bytes = std::min(bytes, static_cast<double>(limit.rlim_cur));
  if (double limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) bytes = std::min(bytes, limit);
  return bytes;
}

}  // namespace

void check_view(const MatrixView& view, const char* name) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  if (view.is_sparse()) fail(kCode, name, " is sparse, which only X may be");
  if (view.type < ElementType::f32 || view.type > ElementType::u8) fail(kCode, name, " has an unknown type");
  if (view.memory != Memory::host && view.memory != Memory::device) fail(kCode, name, " has an unknown memory kind");
  if (view.rows < 0 || view.cols < 0) fail(kCode, name, " has a negative shape, ", view.rows, " x ", view.cols);
  if (view.rows == 0) fail(kCode, name, " has no rows");
  if (view.cols == 0) fail(kCode, name, " has no columns");
  if (view.data == nullptr) fail(kCode, name, " is a null pointer");
  const Index size = size_of(view.type);
  if (reinterpret_cast<std::uintptr_t>(view.data) % size != 0) {
    fail(kCode, name, " is not aligned to its elements of ", size, " bytes");
  }
  const auto rows = static_cast<double>(view.rows);
  const auto cols = static_cast<double>(view.cols);
  const double span =
      rows * std::abs(static_cast<double>(view.row_stride)) + cols * std::abs(static_cast<double>(view.col_stride));
  if (std::max(rows * cols, span) * static_cast<double>(size) > kLargestView) {
    fail(kCode, "the size of ", name, " overflows: it is ", view.rows, " x ", view.cols, " with strides ",
         view.row_stride, " and ", view.col_stride);
  }
}

MatrixView checked_features(const MatrixView& x) {
  if (x.cols == 0 && x.rows > 0) return Rows::of_shape(x.rows, 0, 0).x;
  x.is_sparse() ? check_sparse(x) : check_view(x, "X");
  return x;
}

void check_dense(const MatrixView& x, const char* call) {
  if (x.is_sparse()) fail(ErrorCode::invalid_argument, call, " does not take a sparse X");
}

void check_has_features(Index features, const char* consequence) {
  if (features == 0) fail(ErrorCode::invalid_argument, "X has no columns, so ", consequence);
}

void check_has_terms(Index features, const Options& options) {
  if (!options.intercept) check_has_features(features, "without an intercept there is nothing to fit");
}

void check_writable(const MatrixView& out, const char* name) {
  if (is_small_type(out.type)) fail(ErrorCode::invalid_argument, name, " is written to, and so must be f32 or f64");
  // Two elements meet if some number of rows down equals some number of columns across.
  const Index down = std::abs(out.row_stride);
  const Index across = std::abs(out.col_stride);
  const Index common = std::gcd(down, across);
  if (common == 0 ? out.rows * out.cols > 1 : across / common < out.rows && down / common < out.cols) {
    fail(ErrorCode::invalid_argument, name, "'s strides make its elements overlap");
  }
}

void check_output(const OutputView& out, Index rows) {
  check_rows_match(out, "the output", rows);
  check_writable(out, "the output");
}

void check_weights(const MatrixView& weights, Index rows) {
  check_rows_match(weights, "the view of the weights", rows);
  if (weights.cols != 1) fail(ErrorCode::invalid_argument, "the weights must be one column, not ", weights.cols);
}

void check_labels(const Labels& labels, Index rows) {
  if (labels.count != rows)
    fail(ErrorCode::invalid_argument, "X has ", rows, " rows, but there are ", labels.count, " labels");
  if (labels.data != nullptr && labels.data32 != nullptr)
    fail(ErrorCode::invalid_argument, "give the labels in either 64 or 32 bits");
  if (rows > 0) check_view(view_of(labels), "the array of labels");
}

void check_options(const Options& options) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  if (!std::isfinite(options.ridge) || options.ridge < 0) {
    fail(kCode, "ridge must be finite and not negative, but it is ", options.ridge);
  }
  if (!(options.rank_tolerance >= 0 && options.rank_tolerance < 1)) {
    fail(kCode, "rank_tolerance must be at least 0 and below 1, but it is ", options.rank_tolerance);
  }
  if (options.tolerance != 0 && !(options.tolerance >= kContractError && options.tolerance < 1)) {
    fail(kCode, "tolerance must be 0, or at least ", kContractError, " and below 1, but it is ", options.tolerance);
  }
  // The calls that take categories have moved them out of the options by now: see api/absorb.hpp.
  if (!options.absorb.empty())
    fail(kCode, "this call cannot absorb categories: only `fit` and `summarize` can, and not with a team");
}

Rows checked_problem(const MatrixView& x, const MatrixView& y, const Options& options, bool may_be_empty) {
  check_options(options);
  const MatrixView weights = options.weights.value_or(MatrixView{});
  const Mask mask = options.mask.value_or(Mask{});
  if (may_be_empty && x.rows == 0 && y.rows == 0 && weights.rows == 0 && mask.count == 0) return {};
  const MatrixView features = checked_features(x);
  check_has_terms(x.cols, options);
  check_rows_match(y, "y", x.rows);
  if (options.weights) check_weights(weights, x.rows);
  if (options.mask) check_mask(mask, x.rows);
  return {features, y, weights, false, mask};
}

void check_model(const Model& model, Index features, Index targets) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  if (!model.effects.empty())
    fail(kCode, "the model has absorbed effects, which only `predict` can use, given the labels of the rows");
  if (std::ssize(model.intercepts) != targets) {
    fail(kCode, "the model has ", model.intercepts.size(), " intercepts, but there are ", targets, " targets");
  }
  if (std::ssize(model.coefficients) % targets != 0 || std::ssize(model.coefficients) / targets != features) {
    fail(kCode, "the model has ", model.coefficients.size(), " coefficients for ", targets, " targets, but X has ",
         features, " columns");
  }
  const auto check_finite = [](const std::vector<double>& values, const char* name) {
    const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
    if (bad != values.end()) fail(ErrorCode::invalid_data, name, bad - values.begin(), " of the model is not finite");
  };
  check_finite(model.coefficients, "coefficient ");
  check_finite(model.intercepts, "intercept ");
}

bool fits_memory(double values) {
  const double bytes = values * sizeof(double);
  return bytes < 64e6 || bytes <= host_memory();  // A little is not worth asking the system.
}

void check_memory(double values, const Rows& rows) {
  if (fits_memory(values)) return;
  fail(ErrorCode::out_of_memory, "a problem of ", rows.count(), " rows, ", rows.x.cols, " columns and ", rows.y.cols,
       " targets needs about ", size_in_words(values * sizeof(double)), " of host memory, and there are ",
       size_in_words(host_memory()));
}

}  // namespace linreg
