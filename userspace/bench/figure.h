/* SPDX-License-Identifier: MIT */
/* What the benchmark prints, a figure a line: NAME VALUE UNIT [RELATION TARGET met|missed]. */
#ifndef BENCH_FIGURE_H
#define BENCH_FIGURE_H

struct target {
	enum { BOUND_NONE, BOUND_MAX, BOUND_MIN } bound;
	double value;
};

#define NO_TARGET	((struct target){ BOUND_NONE, 0 })
#define AT_MOST(value)	((struct target){ BOUND_MAX, (value) })
#define AT_LEAST(value)	((struct target){ BOUND_MIN, (value) })

/* @target if time is counted in instructions, else none: wall-clock figures are not judged. */
struct target if_counting(struct target target);
/* The unit of a nanosecond on this machine's clock. */
const char *time_unit(void);

__attribute__((format(printf, 4, 5)))
void figure(double value, const char *unit, struct target target, const char *name, ...);
/* A line that is no figure. */
__attribute__((format(printf, 1, 2)))
void note(const char *format, ...);

#endif
