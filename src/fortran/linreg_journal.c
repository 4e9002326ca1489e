/* The journal of a Fortran accumulator: the calls of `add` and `decay` since its checkpoint, as an array of words.
 * Each entry is a Step and then the elements of its views, column by column and in their own type, and then its mask.
 */
#include <linreg/linreg.h>
#include <string.h>

enum { kX, kY, kWeights, kViews };

/* It adds the rows, of which there may be none, and then decays by `factor`. */
typedef struct {
  linreg_view views[kViews];
  linreg_mask mask; /* It has no gaps. */
  double factor;
} Step;

enum { kWord = sizeof(int64_t), kStepWords = sizeof(Step) / kWord };

static int64_t element_size(linreg_view view) { return view.type == LINREG_F32 ? sizeof(float) : sizeof(double); }
static int64_t words_in(linreg_view view) { return (view.rows * view.cols * element_size(view) + kWord - 1) / kWord; }
static int64_t words_in_mask(linreg_mask mask) { return (mask.count * mask.element_size + kWord - 1) / kWord; }

/* The words of a step that the library has accepted, or -1 if it has data on a GPU and so cannot be recorded. */
int64_t linreg_fortran_entry_words(const Step* step) {
  if (step->mask.memory != LINREG_HOST) return -1;
  int64_t words = kStepWords + words_in_mask(step->mask);
  for (int v = 0; v < kViews; ++v) {
    if (step->views[v].memory != LINREG_HOST) return -1;
    words += words_in(step->views[v]);
  }
  return words;
}

static void pack(linreg_view view, void* to) {
  const int64_t size = element_size(view);
  for (int64_t j = 0; j < view.cols; ++j) {
    if (view.row_stride == 1 && view.rows > 1) {
      memcpy((char*)to + j * view.rows * size, (const char*)view.data + j * view.col_stride * size, view.rows * size);
      continue;
    }
    for (int64_t i = 0; i < view.rows; ++i) {
      const int64_t from = i * view.row_stride + j * view.col_stride;
      if (view.type == LINREG_F32) {
        ((float*)to)[i + j * view.rows] = ((const float*)view.data)[from];
      } else {
        ((double*)to)[i + j * view.rows] = ((const double*)view.data)[from];
      }
    }
  }
}

void linreg_fortran_record(const Step* step, int64_t* entry) {
  memcpy(entry, step, sizeof *step);
  entry += kStepWords;
  for (int v = 0; v < kViews; ++v) {
    pack(step->views[v], entry);
    entry += words_in(step->views[v]);
  }
  if (step->mask.count > 0) memcpy(entry, step->mask.data, step->mask.count * step->mask.element_size);
}

linreg_status linreg_fortran_replay(const int64_t* journal, int64_t words, linreg_accumulator* accumulator) {
  linreg_status status = LINREG_OK;
  for (const int64_t* next = journal; next < journal + words && status == LINREG_OK;) {
    Step step;
    memcpy(&step, next, sizeof step);
    next += kStepWords;
    for (int v = 0; v < kViews; ++v) {
      const linreg_view was = step.views[v];
      step.views[v] =
          (linreg_view){was.data != NULL ? next : NULL, was.type, LINREG_HOST, was.rows, was.cols, 1, was.rows};
      next += words_in(was);
    }
    step.mask.data = step.mask.count > 0 ? next : NULL;
    next += words_in_mask(step.mask);
    const linreg_options options = {.size = sizeof options, .weights = step.views[kWeights], .mask = step.mask};
    status = linreg_accumulator_add(accumulator, step.views[kX], step.views[kY], &options);
    if (status == LINREG_OK && step.factor != 1) status = linreg_accumulator_decay(accumulator, step.factor);
  }
  return status;
}
