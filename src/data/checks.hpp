// Checks on input that need no pass over the data.
#pragma once

#include <linreg/fit.hpp>
#include <linreg/labels.hpp>

#include <new>
#include <string>

#include "base/errors.hpp"
#include "base/float_environment.hpp"
#include "base/rows.hpp"

namespace linreg {

void check_view(const MatrixView& view, const char* name);

/// X, which may have no columns. It then has no data or strides either, whatever the caller gave.
MatrixView checked_features(const MatrixView& x);
/// For the calls that read a dense X only.
void check_dense(const MatrixView& x, const char* call);
/// A model needs a column or an intercept.
void check_has_terms(Index features, const Options& options);
/// For the calls that make no sense of an intercept alone.
void check_has_features(Index features, const char* consequence);

/// A view that is written must be f32 or f64, and have a place of its own for each element.
void check_writable(const MatrixView& out, const char* name);
/// Such a view, with this many rows.
void check_output(const OutputView& out, Index rows);

void check_weights(const MatrixView& weights, Index rows);
void check_labels(const Labels& labels, Index rows);
void check_options(const Options& options);

/// The rows of a problem whose shapes and options make sense. No rows, where that is allowed, have no columns either.
Rows checked_problem(const MatrixView& x, const MatrixView& y, const Options& options, bool may_be_empty = false);

void check_model(const Model& model, Index features, Index targets);

/// Refuses a job whose `values` doubles of workspace cannot fit this machine's memory.
void check_memory(double values, const Rows& rows);
bool fits_memory(double values);

/// Runs a public call, so that running out of memory is an Error like any other, and no floating-point trap fires.
template <class F>
auto guarded(F&& call) {
  const FloatEnvironment plain;
  try {
    return call();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "the host ran out of memory");
  }
}

}  // namespace linreg
