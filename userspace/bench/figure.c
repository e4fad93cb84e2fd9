// SPDX-License-Identifier: MIT
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "figure.h"
#include "measure.h"

struct target if_counting(struct target target)
{
	return counting ? target : NO_TARGET;
}

const char *time_unit(void)
{
	return counting ? "instr" : "ns";
}

/* Enough for three significant digits. */
static int decimals(double value)
{
	if (!value || value >= 100)
		return 0;
	if (value >= 10)
		return 1;
	return value >= 1 ? 2 : 3;
}

void figure(double value, const char *unit, struct target target, const char *name, ...)
{
	char text[80];
	va_list args;

	va_start(args, name);
	vsnprintf(text, sizeof(text), name, args);
	va_end(args);

	printf("%-40s %10.*f ", text, decimals(fabs(value)), value);
	if (target.bound == BOUND_NONE || quick)
		puts(unit);
	else if (target.bound == BOUND_MAX)
		printf("%-6s <= %-6g %s\n", unit, target.value,
		       value <= target.value ? "met" : "missed");
	else
		printf("%-6s >= %-6g %s\n", unit, target.value,
		       value >= target.value ? "met" : "missed");
	fflush(stdout);
}

void note(const char *format, ...)
{
	va_list args;

	fputs("# ", stdout);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
}
