// What the kernels offer to the host code. Pointers and views here are on the device, and nothing waits unless it
// returns a result.
#pragma once

#include <optional>

#include "backend/conclusion.hpp"
#include "cuda/workspace.hpp"

namespace linreg::cuda {

/// The most rows in one running sum. Where a column takes few values, all additions round the same
/// way, and the error grows in proportion to this.
inline constexpr int kLongestSum = 512;

using Bits = unsigned long long;  // NOLINT(google-runtime-int): the type of CUDA's atomics.

/// `count` partial results of `size` values each, one after another.
struct Partials {
  const double* data;
  Index count;
  Index size;
};

/// Adds partial results in a fixed order, in compensated arithmetic, to what earlier calls left unless this is the
/// `first`. Returns the `size` rounded totals, which are followed by their rounding errors. They lie in scratch
/// memory unless `totals` gives room for them.
const double* add_partials(Workspace& workspace, Partials partials, bool first = true, double* totals = nullptr);

/// A Frame whose arrays lie on the device. Null stands for scales of 1, or for shifts of 0.
struct DeviceFrame {
  const double* scale = nullptr;
  const double* shift = nullptr;
  double weight_scale = 1;
  bool checked = false;

  [[nodiscard]] constexpr double scale_of(Index j) const { return scale != nullptr ? scale[j] : 1; }
  [[nodiscard]] constexpr double shift_of(Index j) const { return shift != nullptr ? shift[j] : 0; }
};

inline DeviceFrame upload_frame(Workspace& workspace, const Frame& frame) {
  const double* const both = workspace.upload(frame);
  const bool is_scaled = std::ranges::any_of(frame.scale, [](double scale) { return scale != 1; });
  return {is_scaled ? both : nullptr, both + frame.scale.size(), frame.weight_scale, frame.checked};
}

/// A count, and then room for the numbers of `most` rows, in no order.
struct RowList {
  Bits* data;
  Index most;
};

/// Where the gradient kernel writes [1 X] c, if anywhere, and the flag that it sets for a value that is not finite.
struct Predictions {
  MatrixView out{};
  int* bad = nullptr;
};

/// The sums of Backend::gradient, or nothing if there are too many columns or targets for the fused kernel.
std::optional<Partials> fused_gradient(Workspace& workspace, const Rows& rows, const double* coefficients,
                                       Index targets, const Predictions& predictions = {});
/// The GradientLauncher of all shapes for X of type T.
template <class T>
bool fused_gradient_of(Workspace& workspace, const Rows& rows, const double* coefficients, Index targets,
                       const Predictions& predictions, Partials& sums);

/// Backend::take_steps, for rows that are known to be finite. Returns false, and does nothing, if a few of them do not
/// fit in shared memory.
bool fused_steps(Workspace& workspace, const Rows& rows, const Batches& batches, const MatrixRef& coefficients);

/// Applies `step` to the p x k `coefficients`, from the sums of Backend::gradient.
void apply_step(Workspace& workspace, const Step& step, const double* sums, Index p, Index k, double* coefficients);

/// Takes the intercepts out of p x k `coefficients`. Writes a shift for each column of Z that subtracts them from the
/// targets instead, and then the coefficients with intercepts of zero.
void split_intercepts(Workspace& workspace, const double* coefficients, Index p, Index k, double* to);

/// Writes the rows of Z, as seen in `frame` and times the roots of their weights, to the first columns of a
/// column-major matrix, and zeros to the rest of it. Below f64, that matrix is f32.
void stage(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, const OutputView& to,
           Precision precision = Precision::f64);

/// For each run of `split` rows of a f64 view, the sum of squares of each column, at `to[run * size + column * step]`.
void column_squares(Workspace& workspace, const MatrixView& view, Index split, double* to, Index size, Index step);

/// Copies between any two views of one shape, or else the `chosen` rows. Sets `bad`, unless it is null, for a value
/// that ends up not finite. If `to` has a small type, `from` has the same.
void convert(Workspace& workspace, const MatrixView& from, const MatrixView& to, int* bad = nullptr,
             const Index* chosen = nullptr);

/// Writes Backend::robust_meat to packed `squares`. Returns false, and does nothing, if the rows are too wide.
bool fused_meat(Workspace& workspace, const Rows& rows, const Projection& projection, int leverage_power,
                const MatrixRef& squares);
/// The sums of Backend::leave_one_out, or nothing if the rows and their targets are too wide.
std::optional<Partials> fused_leave_one_out(Workspace& workspace, const Rows& rows, const Projection& projection,
                                            const RowList& pivotal);

/// A chunk of rows in the pass of backend/projection.hpp, as column-major matrices. `r` follows `z`, and is negated.
struct Staged {
  Index height, width, models;
  double *z, *r, *q, *scratch, *g, *s;
};

/// The steps of that pass, as project.cu describes them.
void stage_plain(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, bool masked, const Staged& to);
void fill_scratch(Workspace& workspace, const Staged& at, Index target, int power);
void write_outputs(Workspace& workspace, const Staged& at, const RowOutput& output, const Predictions& to);
void add_runs(Workspace& workspace, const MatrixView& columns, Index first, const Index* cuts, Index runs, double* to,
              Index size);
void sum_left_out(Workspace& workspace, const Staged& at, Index targets, Index split, Index first,
                  const RowList& pivotal, double* to);

// Backend's comments hold for the rest.

/// The high parts, followed by the low ones.
const double* exact_gradient(Workspace& workspace, const Rows& rows, const Frame& frame, const Combinations& residuals);
const double* exact_gradient(Workspace& workspace, const Rows& rows, const ResidentResiduals& residuals);
std::vector<WorstRow> worst_rows(Workspace& workspace, const Rows& rows, const Frame& frame,
                                 const Combinations& residuals, std::span<const double> allowances);
std::vector<Index> fit_groups(Workspace& workspace, const Rows& rows, const Labels& cuts, const SmallFit& fit,
                              double* records);
void conclude(Workspace& workspace, const Conclusion& conclusion);
Runs find_runs(Workspace& workspace, const Labels& labels);
Scan scan(Workspace& workspace, const Rows& rows);
WeightTotals weight_totals(Workspace& workspace, const MatrixView& weights);

}  // namespace linreg::cuda
