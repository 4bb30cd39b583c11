/* The program's own work on each turn: writing what it sends, and checking what it gets.
 *
 * Both loops are in the time, so they use the CPU's widest vectors, as a tuned program would. Slow
 * loops would hide the differences between libraries.
 */
#pragma once
#include <stdint.h>

#include "case.h"

#if defined __AVX512F__
enum { lane_count = 8 };
#elif defined __AVX__
enum { lane_count = 4 };
#else
enum { lane_count = 2 };
#endif
typedef double Lanes __attribute__((vector_size(8 * lane_count), aligned(8), may_alias));
typedef int64_t LaneBits __attribute__((vector_size(8 * lane_count)));

/* The values first, first + step, and so on. All are whole numbers, so sums of them are exact. */
typedef struct {
  double first;
  double step;
} Ramp;

/* What `owner` has in its input block of this number. */
static inline Ramp ramp_of(const Work* work, int owner, int number) {
  return (Ramp){1 + (work->version & 0xFFFFF) + 1e7 * owner + 1e10 * number, 1};
}

/* The sum of that over the ranks below `end`. */
static inline Ramp sum_of_ramps(const Work* work, int end, int number) {
  return (Ramp){end * (ramp_of(work, 0, number).first + ramp_of(work, end - 1, number).first) / 2,
                end};
}

static inline Lanes first_lanes(Ramp ramp) {
  Lanes lanes = {0};
  for (int lane = 0; lane < lane_count; ++lane) lanes[lane] = lane;
  return ramp.first + ramp.step * lanes;
}

/* These two take a pair of vectors at a time, so that one addition need not wait for the last. */

static inline void fill(double* values, int count, Ramp ramp) {
  int index = 0;
  if (count >= 2 * lane_count) {
    const double stride = 2 * lane_count * ramp.step;
    Lanes low = first_lanes(ramp);
    Lanes high = low + stride / 2;
    for (; index + 2 * lane_count <= count; index += 2 * lane_count) {
      *(Lanes*)(values + index) = low;
      *(Lanes*)(values + index + lane_count) = high;
      low += stride;
      high += stride;
    }
  }
  for (; index < count; ++index) values[index] = ramp.first + ramp.step * index;
}

static inline bool holds(const double* values, int count, Ramp ramp) {
  int index = 0;
  int64_t wrong = 0;
  if (count >= 2 * lane_count) {
    const double stride = 2 * lane_count * ramp.step;
    Lanes low = first_lanes(ramp);
    Lanes high = low + stride / 2;
    LaneBits differences = {0};
    for (; index + 2 * lane_count <= count; index += 2 * lane_count) {
      const Lanes* pair = (const Lanes*)(values + index);
      differences |= ((LaneBits)pair[0] ^ (LaneBits)low) | ((LaneBits)pair[1] ^ (LaneBits)high);
      low += stride;
      high += stride;
    }
    for (int lane = 0; lane < lane_count; ++lane) wrong |= differences[lane];
  }
  for (; index < count; ++index) wrong |= values[index] != ramp.first + ramp.step * index;
  return wrong == 0;
}

static inline double* block_of(double* buffer, int number, const Work* work) {
  return buffer + (size_t)number * (size_t)work->count;
}

/* These do nothing in a turn with unchanged buffers. */

static inline void write_values(Work* work, double* values, int count, Ramp ramp) {
  if (work->writes_input) fill(values, count, ramp);
}

static inline void read_values(Work* work, const double* values, int count, Ramp expected) {
  if (work->reads_output && !holds(values, count, expected)) work->went_wrong = true;
}

static inline void write_block(Work* work, int number) {
  write_values(work, block_of(work->input, number, work), work->count,
               ramp_of(work, work->rank, number));
}

static inline void read_block(Work* work, int number, Ramp expected) {
  read_values(work, block_of(work->output, number, work), work->count, expected);
}
