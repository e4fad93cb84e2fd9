// SPDX-License-Identifier: MIT
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "measure.h"

bool counting;
bool quick;
uint64_t steps_run;

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

int64_t unix_ms(void)
{
	return read_clock(CLOCK_REALTIME) / MILLISECOND;
}

void sleep_until(uint64_t ns)
{
	struct timespec until = { .tv_sec = ns / SECOND, .tv_nsec = ns % SECOND };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}

#ifdef __x86_64__
/* The least time that @instructions take, which is that of a try with no interrupt. */
static int64_t time_instructions(uint64_t instructions)
{
	uint64_t least = UINT64_MAX;

	for (int try = 0; try < 5; try++) {
		uint64_t turns = instructions / 2, start = now_ns(), took;

		asm volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
		took = now_ns() - start;
		if (took < least)
			least = took;
	}
	return least;
}

bool clock_counts_instructions(void)
{
	int64_t base = time_instructions(100000);

	return llabs(time_instructions(200000) - base - 100000) < 100 &&
	       llabs(time_instructions(300000) - base - 200000) < 200;
}
#else
bool clock_counts_instructions(void)
{
	return false;
}
#endif

double time_steps(step_fn *step, uint64_t *next, uint64_t count)
{
	uint64_t first = *next, end = first + count, start = now_ns();

	for (uint64_t i = first; i < end; i++)
		step(i);
	*next = end;
	return (double)(now_ns() - start) / count;
}

double time_step(step_fn *step)
{
	double warm_up = scaled(10 * MILLISECOND), cost;
	uint64_t count = 1;

	steps_run = 0;
	while ((cost = time_steps(step, &steps_run, count)) * count < warm_up)
		count *= 2;
	return time_steps(step, &steps_run, 2 + (uint64_t)(10 * warm_up / cost));
}

void *map_memory(size_t size, bool shared)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_ERROR, "cannot allocate %zu bytes", size);
	return memory;
}
