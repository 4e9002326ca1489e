#include "data/queued_call.hpp"

#include <cstdint>

#include "backend/unified_kernel.hpp"
#include "data/checks.hpp"
#include "data/cuda_module.hpp"

namespace linreg {
namespace {

/// The name is put together only for a message, since a call may be made in each step of a time loop.
void check_part(const MatrixView& view, const char* name, const char* owner, bool written) {
  try {
    check_view(view, "the view");
    if (written) check_writable(view, "the view");
  } catch (const Error& error) {
    fail(error.code(), "for the ", name, " of ", owner, ", ", error.what());
  }
}

/// Those that have elements, so that an X with no columns leaves the choice of the hardware to the next.
std::vector<MatrixView> present(std::initializer_list<QueuedCall::NamedView> views) {
  std::vector<MatrixView> found;
  found.reserve(views.size());
  for (const auto& [name, view] : views) {
    check_dense(view, "a queued call");
    if (view.cols > 0) found.push_back(view);
  }
  return found;
}

}  // namespace

void check_no_team(const Options& options, const char* waiting) {
  if (options.team == nullptr) return;
  fail(ErrorCode::invalid_argument, "a queued call takes no team, since ranks must wait for each other: call `",
       waiting, "` instead");
}

MatrixView checked_values(const std::optional<MatrixView>& view, Index count, const char* name, const char* owner,
                          bool written) {
  if (!view) return {};
  check_part(*view, name, owner, written);
  if (view->rows == count && view->cols == 1) return *view;
  if (view->rows != 1 || view->cols != count) {
    fail(ErrorCode::invalid_argument, "the ", name, " of ", owner, " must be ", count, " x 1, not ", view->rows, " x ",
         view->cols);
  }
  return {view->data, view->type, view->memory, count, 1, view->col_stride, 0};
}

ModelRef checked_model(const ModelView& model, Index features, Index targets, const char* name, bool written) {
  const MatrixView& w = model.coefficients;
  if (w.rows != features || (features > 0 && w.cols != targets)) {
    fail(ErrorCode::invalid_argument, "the coefficients of ", name, " must be ", features, " x ", targets,
         ", a column for each target, not ", w.rows, " x ", w.cols);
  }
  if (features > 0) check_part(w, "coefficients", name, written);
  return {features > 0 ? w : MatrixView{}, checked_values(model.intercepts, targets, "intercepts", name, written)};
}

QueuedCall::QueuedCall(const Device& device, std::initializer_list<NamedView> views, QueuedStatus* status)
    : lease_(device, present(views), 0, Pace::queued), status_(status) {
  const bool on_gpu = lease_.memory() == Memory::device;
  for (const auto& [name, view] : views) {
    if (view.cols == 0 || view.memory == lease_.memory()) continue;
    fail(ErrorCode::invalid_argument, "a queued call copies nothing between host and device, but it runs on the ",
         on_gpu ? "GPU" : "CPU", " and is given ", name, " in ", on_gpu ? "host" : "device", " memory");
  }
  if (reinterpret_cast<std::uintptr_t>(status) % alignof(QueuedStatus) != 0)
    fail(ErrorCode::invalid_argument, "the status is not aligned");
  if (on_gpu && status != nullptr && cuda_module().access(status).gpu != lease_.gpu().index()) {
    fail(ErrorCode::invalid_argument, "the status must lie in the memory of GPU ", lease_.gpu().index(),
         ", where the call runs");
  }
  static_assert(sizeof(CallFlags) <= sizeof(double) && std::is_trivially_default_constructible_v<CallFlags>);
  flag_storage_ = backend().allocate(1, 1);
  flags_ = new (flag_storage_.data) CallFlags;  // This writes nothing.
}

DenseMatrix QueuedCall::begin(const ModelRef& model, Index features, Index targets) {
  DenseMatrix packed = backend().allocate(1 + features, targets);
  backend().run(unified::BeginCall{model, packed, status_, flags_});
  return packed;
}

void QueuedCall::conclude(Conclusion conclusion) {
  conclusion.flags = flags_;
  conclusion.status = status_;
  backend().conclude(conclusion);
}

}  // namespace linreg
