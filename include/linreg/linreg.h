/* The C API. Each function is its namesake in linreg.hpp, whose comments hold here too.
 *
 * A function that can fail returns a status, and then leaves its outputs as they were; linreg_last_error() names the
 * cause. In an options struct, zero means the default, and so does a null pointer to one. Its first member is its
 * size, which lets later versions add members: start from `linreg_options options = {sizeof options};`. */
#ifndef LINREG_LINREG_H
#define LINREG_LINREG_H

#include <linreg/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): C has no namespaces. */
typedef enum {
  LINREG_OK = 0,
  LINREG_INVALID_ARGUMENT,
  LINREG_INVALID_DATA,
  LINREG_OVERFLOW,
  LINREG_OUT_OF_MEMORY,
  LINREG_DEVICE_UNAVAILABLE,
  LINREG_DEVICE_FAILURE,
  LINREG_DIVERGED,
  LINREG_NOT_CONVERGED,
  LINREG_TEAM_FAILURE
} linreg_status;

/* Outputs must have one of the first two. */
enum { LINREG_F32, LINREG_F64, LINREG_F16, LINREG_BF16, LINREG_I8, LINREG_U8 };
enum { LINREG_HOST, LINREG_DEVICE };
enum { LINREG_INT32 = 256 };
enum { LINREG_CLASSICAL, LINREG_HC0, LINREG_HC1, LINREG_HC2, LINREG_HC3, LINREG_CLUSTER, LINREG_HAC };
enum { LINREG_CONFIDENCE, LINREG_PREDICTION };
enum { LINREG_GENERALIZED, LINREG_K_FOLD, LINREG_LEAVE_ONE_OUT, LINREG_K_FOLD_R_SQUARED, LINREG_NO_VALIDATION };
/* The status of a queued call, which is an int32_t in the memory that holds X. */
enum {
  LINREG_QUEUED_OK,
  LINREG_QUEUED_OVERFLOW,
  LINREG_QUEUED_INACCURATE,
  LINREG_QUEUED_NO_WEIGHT,
  LINREG_QUEUED_BAD_MODEL,
  LINREG_QUEUED_BAD_WEIGHT,
  LINREG_QUEUED_BAD_Y,
  LINREG_QUEUED_BAD_X
};
enum { LINREG_LONGEST_EXPLANATION = 4096 };

/* Element (i, j) lies i * row_stride + j * col_stride elements after `data`. */
typedef struct {
  const void* data;
  int32_t type, memory;
  int64_t rows, cols, row_stride, col_stride;
} linreg_view;

/* A sparse X, as in sparse.hpp. linreg_sparse_view makes a view of it for any call that takes one. */
enum { LINREG_CSR = 1, LINREG_CSC };
enum { LINREG_SPARSE = 512 };
typedef struct {
  const void *values, *offsets, *indices;
  int64_t rows, cols;
  int64_t count; /* The length of `values` and of `indices`. */
  int32_t format, type, memory;
  int32_t offset_size, index_size; /* In bytes: 4 or 8. */
  int32_t base;                    /* What offsets and indices count from: 0 or 1. */
} linreg_sparse;

/* With LINREG_INT32 added to `memory`, `data` points to 32-bit integers. linreg_labels32 does that. */
typedef struct {
  const int64_t* data;
  int64_t count;
  int32_t memory;
} linreg_labels;

/* An integer or a logical for each row. Zero leaves the row out, whatever it holds, and any other value keeps it. */
typedef struct {
  const void* data;
  int64_t count;
  int32_t element_size; /* In bytes: 1, 2, 4 or 8. */
  int32_t memory;
  int64_t stride; /* In elements. Zero means 1. */
} linreg_mask;

/* In host memory: `features` coefficients for each target in turn, and an intercept for each. */
typedef struct {
  const double* coefficients;
  const double* intercepts;
  int64_t features, targets;
} linreg_model;

/* The fixed effects of one absorbed category, in host memory: `count` labels in ascending order, and a value for each
 * of them, one target after another. */
typedef struct {
  const int64_t* levels;
  const double* values;
  int64_t count;
} linreg_effects;

/* For queued calls, to read or to write. An optional view is left out if it has no data, rows or columns. */
typedef struct {
  linreg_view coefficients, intercepts;
} linreg_model_view;

typedef struct {
  linreg_view coefficients, intercepts, mean_squared_errors, loss;
} linreg_gradient_output;

/* `allocate` returns null if it has no such block. */
typedef struct {
  size_t size;
  void* (*allocate)(size_t bytes, void* stream, void* context);
  void (*deallocate)(void* block, size_t bytes, void* stream, void* context);
  void* context;
} linreg_allocator;

typedef struct linreg_device linreg_device;
typedef struct linreg_team linreg_team;
typedef struct linreg_result linreg_result;
typedef struct linreg_accumulator linreg_accumulator;
typedef struct linreg_factorization linreg_factorization;

typedef struct {
  size_t size;
  double ridge;
  double rank_tolerance;
  int64_t no_intercept;
  linreg_view weights; /* None if it has no data, rows or columns. */
  const linreg_device* device;
  linreg_team* team;
  linreg_mask mask; /* None if it has no data and no count. */
  double tolerance;
  const linreg_labels* absorb; /* The labels of each absorbed category. */
  int64_t absorb_count;
} linreg_options;

typedef struct {
  size_t size;
  double learning_rate;
  int64_t epochs;
  int64_t batch_size;
  uint64_t seed;
  int64_t force_gradient_kernel;
  /* Return 0 to go on. */
  int (*on_epoch)(int64_t epoch, double loss, const linreg_model* model, void* context);
  void* context;
} linreg_descent_options;

typedef struct {
  size_t size;
  int64_t covariance;
  double confidence;
  linreg_labels clusters;
  linreg_labels second_clusters;
  int64_t lags; /* Zero means the default here too. With no lags, LINREG_HAC would be LINREG_HC1. */
  int64_t durbin_watson;
} linreg_summary_options;

typedef struct {
  size_t size;
  const double* penalties;
  int64_t penalty_count;
  int64_t validation;
  int64_t folds;
  int64_t per_target, standardize, keep_path;
  linreg_labels fold_labels;
} linreg_ridge_options;

/* Each list has its number of values beside it. */
typedef struct {
  size_t size;
  const double* penalties;
  int64_t penalty_count;
  const double* l1_ratios;
  int64_t l1_ratio_count;
  int64_t path_length;
  double path_ratio;
  const double* penalty_factors;
  int64_t penalty_factor_count;
  const double* lower;
  int64_t lower_count;
  const double* upper;
  int64_t upper_count;
  int64_t positive, standardize, folds, keep_path;
  linreg_labels fold_labels;
} linreg_lasso_options;

/* Likewise. The count of a matrix is its rows times d. */
typedef struct {
  size_t size;
  const double* lower;
  int64_t lower_count;
  const double* upper;
  int64_t upper_count;
  int64_t positive;
  const double* equalities;
  int64_t equalities_count;
  const double* equality_values;
  int64_t equality_value_count;
  const double* penalty_factors;
  int64_t penalty_factor_count;
  const double* penalty_matrix;
  int64_t penalty_matrix_count;
  const double* prior;
  int64_t prior_count;
} linreg_constraints;

typedef struct {
  size_t size;
  linreg_labels labels, offsets;
  int64_t statistics;
  int64_t memory;
} linreg_group_options;

typedef struct {
  size_t size;
  int64_t expanding, step, statistics;
  linreg_labels labels;
} linreg_rolling_options;

typedef struct {
  double f_statistic, p_value, df_numerator, df_denominator;
  int64_t reasons;
} linreg_test_result;

/* Names in UTF-8, each ended by a zero. Either list may be empty. */
typedef struct {
  size_t size;
  const char* const* features;
  int64_t feature_count;
  const char* const* targets;
  int64_t target_count;
} linreg_table_options;
/* NOLINTEND(readability-identifier-naming) */

/* Views of doubles on the host. For anything else, change `type` or `memory`. */
static inline linreg_view linreg_row_major(const double* data, int64_t rows, int64_t cols) {
  const linreg_view view = {data, LINREG_F64, LINREG_HOST, rows, cols, cols, 1};
  return view;
}
static inline linreg_view linreg_col_major(const double* data, int64_t rows, int64_t cols) {
  const linreg_view view = {data, LINREG_F64, LINREG_HOST, rows, cols, 1, rows};
  return view;
}
/* The view points to `matrix`, which must last until the call that takes it returns. */
static inline linreg_view linreg_sparse_view(const linreg_sparse* matrix) {
  const linreg_view view = {matrix, LINREG_SPARSE, matrix->memory, matrix->rows, matrix->cols, 0, 0};
  return view;
}
static inline linreg_labels linreg_labels32(const int32_t* data, int64_t count, int32_t memory) {
  const linreg_labels labels = {(const int64_t*)(const void*)data, count, memory + LINREG_INT32};
  return labels;
}

LINREG_API const char* linreg_version(void);
/* The message of this thread's last failure. It is valid until the next. */
LINREG_API const char* linreg_last_error(void);
/* For bindings that check arguments of their own: it sets the last error, and returns LINREG_INVALID_ARGUMENT. */
LINREG_API linreg_status linreg_refuse(const char* message);
/* Collective: each rank gives the status of its last call, and all get LINREG_OK, or else the status and the last error
 * of the lowest rank that failed. A rank that has failed may also call it in place of any other collective call, which
 * then fails on the rest. With a null team, it returns `status`. */
LINREG_API linreg_status linreg_team_agree(linreg_team* team, linreg_status status);

LINREG_API linreg_status linreg_device_automatic(linreg_device** device);
LINREG_API linreg_status linreg_device_current_cuda(linreg_device** device);
LINREG_API linreg_status linreg_device_cpu(int threads, linreg_device** device);
LINREG_API linreg_status linreg_device_cuda(int index, void* stream, size_t memory_limit, linreg_device** device);
LINREG_API linreg_status linreg_device_cuda_with_allocator(int index, void* stream, size_t memory_limit,
                                                           const linreg_allocator* allocator, linreg_device** device);
/* As snprintf: it writes at most `size` bytes, the last of them zero. */
LINREG_API linreg_status linreg_device_description(const linreg_device* device, char* text, size_t size);

LINREG_API linreg_status linreg_fit(linreg_view x, linreg_view y, const linreg_options* options,
                                    linreg_result** result);
LINREG_API linreg_status linreg_gradient(linreg_view x, linreg_view y, linreg_model model,
                                         const linreg_options* options, linreg_result** result);
LINREG_API linreg_status linreg_descend(linreg_view x, linreg_view y, const linreg_options* options,
                                        const linreg_descent_options* descent, linreg_result** result);
LINREG_API linreg_status linreg_summarize(linreg_view x, linreg_view y, const linreg_options* options,
                                          const linreg_summary_options* summary, linreg_result** result);
LINREG_API linreg_status linreg_fit_ridge(linreg_view x, linreg_view y, const linreg_options* options,
                                          const linreg_ridge_options* ridge, linreg_result** result);
LINREG_API linreg_status linreg_fit_lasso(linreg_view x, linreg_view y, const linreg_options* options,
                                          const linreg_lasso_options* lasso, linreg_result** result);
LINREG_API linreg_status linreg_fit_constrained(linreg_view x, linreg_view y, const linreg_options* options,
                                                const linreg_constraints* constraints, linreg_result** result);
LINREG_API linreg_status linreg_fit_groups(linreg_view x, linreg_view y, const linreg_options* options,
                                           const linreg_group_options* groups, linreg_result** result);
LINREG_API linreg_status linreg_fit_rolling(linreg_view x, linreg_view y, int64_t window, const linreg_options* options,
                                            const linreg_rolling_options* rolling, linreg_result** result);

/* These write through `out`. `summary` is a result of linreg_summarize or linreg_accumulator_summarize. */
LINREG_API linreg_status linreg_predict(linreg_view x, linreg_model model, linreg_view out,
                                        const linreg_device* device);
/* `effects` has an entry for each category of the options. Of those, it takes the new rows' labels and the device. */
LINREG_API linreg_status linreg_predict_absorbed(linreg_view x, linreg_model model, const linreg_effects* effects,
                                                 linreg_view out, const linreg_options* options);
LINREG_API linreg_status linreg_intervals(linreg_view x, const linreg_result* summary, int kind, double confidence,
                                          linreg_view out, const linreg_device* device);
/* The same, with the weights of the new rows. Of the options, it takes those and the device. */
LINREG_API linreg_status linreg_weighted_intervals(linreg_view x, const linreg_result* summary, int kind,
                                                   double confidence, linreg_view out, const linreg_options* options);
LINREG_API linreg_status linreg_diagnose(linreg_view x, linreg_view y, const linreg_result* summary, linreg_view out,
                                         const linreg_options* options);
/* `out` has room for `count` values, which must be (d + 1)^2. */
LINREG_API linreg_status linreg_covariance(const linreg_result* summary, int64_t target, double* out, int64_t count);
/* `values` has one for each row of the matrix, or is null for zeros. */
LINREG_API linreg_status linreg_joint_test(const linreg_result* summary, linreg_view matrix, const double* values,
                                           int64_t target, linreg_test_result* result);

/* These return what the host can see, and report bad values through `status`. */
LINREG_API linreg_status linreg_queued_gradient(linreg_view x, linreg_view y, linreg_model_view model,
                                                linreg_gradient_output out, int32_t* status,
                                                const linreg_options* options);
LINREG_API linreg_status linreg_queued_predict(linreg_view x, linreg_model_view model, linreg_view out, int32_t* status,
                                               const linreg_device* device);
/* Turns the status of a queued call, once it is on the host, into that of any other, with its message. */
LINREG_API linreg_status linreg_queued_check(int32_t status);

/* A member of a result by its C++ name, such as "rank" or "std_errors.coefficients", as a view of doubles that lives
 * as long as the result. It is one column without gaps, except that the views of groups are those of GroupFits.
 * Dependencies are "dependencies.columns", one after another, with "dependencies.sizes" and "dependencies.exact". */
LINREG_API linreg_status linreg_get(const linreg_result* result, const char* name, linreg_view* values);
/* Why statistics are NaN, from a result's "reasons": a line for each. It writes as snprintf does, and all reasons
 * together take fewer than LINREG_LONGEST_EXPLANATION bytes. */
LINREG_API linreg_status linreg_explain(int64_t reasons, char* text, size_t size);
/* The regression table of a summary, as lines of UTF-8 and then a zero. `size` gives the room in `text`, and gets the
 * size of the table with its zero. With null `text`, that is all. */
LINREG_API linreg_status linreg_table(const linreg_result* summary, const linreg_table_options* names, char* text,
                                      size_t* size);
/* The name of a member, counting from 0, or null if there are not so many. It lives as long as the result. */
LINREG_API const char* linreg_member_name(const linreg_result* result, int64_t index);
LINREG_API linreg_status linreg_get_model(const linreg_result* result, linreg_model* model);
/* In place of linreg_get_model, for a fit that absorbed `count` categories. `effects` has room for so many. They live
 * as long as the result, in which "effects.sizes" has the number of levels of each. */
LINREG_API linreg_status linreg_get_absorbed_model(const linreg_result* result, linreg_model* model,
                                                   linreg_effects* effects, int64_t count);
LINREG_API linreg_status linreg_get_labels(const linreg_result* groups, linreg_labels* labels);
/* A summary as bytes and back, in the manner of linreg_accumulator_save. The bytes are for copies within a program,
 * and not for storage: another version of linreg may not read them. */
LINREG_API linreg_status linreg_summary_save(const linreg_result* summary, void* bytes, size_t* size);
LINREG_API linreg_status linreg_summary_load(const void* bytes, size_t size, linreg_result** summary);

/* A factorization BORROWS x, and the weights, the mask and the team of the options: they must outlive it, and must not
 * change. It keeps its own share in the device. The result of a solve is that of linreg_fit. */
LINREG_API linreg_status linreg_factorization_create(linreg_view x, const linreg_options* options,
                                                     linreg_factorization** factorization);
LINREG_API linreg_status linreg_factorization_solve(const linreg_factorization* factorization, linreg_view y,
                                                    linreg_result** result);
LINREG_API linreg_status linreg_factorization_queued_solve(const linreg_factorization* factorization, linreg_view y,
                                                           linreg_model_view out, int32_t* status);
/* Each output may be a null pointer. */
LINREG_API linreg_status linreg_factorization_size(const linreg_factorization* factorization, int64_t* rows,
                                                   int64_t* features, int64_t* rank, double* condition);

LINREG_API linreg_status linreg_accumulator_create(int64_t features, int64_t targets, linreg_accumulator** accumulator);
/* Of the options, it takes the weights, the mask and the device, and refuses a team. The others belong to the call that
 * solves, which fails if one of them was set here and not there. */
LINREG_API linreg_status linreg_accumulator_add(linreg_accumulator* accumulator, linreg_view x, linreg_view y,
                                                const linreg_options* options);
LINREG_API linreg_status linreg_accumulator_merge(linreg_accumulator* accumulator, const linreg_accumulator* other);
LINREG_API linreg_status linreg_accumulator_merge_across(linreg_accumulator* accumulator, linreg_team* team);
LINREG_API linreg_status linreg_accumulator_decay(linreg_accumulator* accumulator, double factor);
LINREG_API linreg_status linreg_accumulator_reset(linreg_accumulator* accumulator);
LINREG_API linreg_status linreg_accumulator_size(const linreg_accumulator* accumulator, int64_t* features,
                                                 int64_t* targets, int64_t* rows, double* weight);
LINREG_API linreg_status linreg_accumulator_solve(const linreg_accumulator* accumulator, const linreg_options* options,
                                                  linreg_result** result);
LINREG_API linreg_status linreg_accumulator_summarize(const linreg_accumulator* accumulator,
                                                      const linreg_options* options,
                                                      const linreg_summary_options* summary, linreg_result** result);
LINREG_API linreg_status linreg_accumulator_fit_ridge(const linreg_accumulator* const* folds, int64_t count,
                                                      const linreg_options* options, const linreg_ridge_options* ridge,
                                                      linreg_result** result);
/* One accumulator is fitted with no folds, and takes a team. Several are the folds. */
LINREG_API linreg_status linreg_accumulator_fit_lasso(const linreg_accumulator* const* folds, int64_t count,
                                                      const linreg_options* options, const linreg_lasso_options* lasso,
                                                      linreg_result** result);
LINREG_API linreg_status linreg_accumulator_fit_constrained(const linreg_accumulator* accumulator,
                                                            const linreg_options* options,
                                                            const linreg_constraints* constraints,
                                                            linreg_result** result);
/* `size` gives the room in `bytes`, and gets the checkpoint's size. With null `bytes`, that is all. */
LINREG_API linreg_status linreg_accumulator_save(const linreg_accumulator* accumulator, void* bytes, size_t* size);
LINREG_API linreg_status linreg_accumulator_load(const void* bytes, size_t size, linreg_accumulator** accumulator);

/* Each accepts a null pointer. */
LINREG_API void linreg_device_free(linreg_device* device);
LINREG_API void linreg_team_free(linreg_team* team);
LINREG_API void linreg_result_free(linreg_result* result);
LINREG_API void linreg_accumulator_free(linreg_accumulator* accumulator);
LINREG_API void linreg_factorization_free(linreg_factorization* factorization);

#ifdef __cplusplus
}
#endif
#endif
