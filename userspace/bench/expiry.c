// SPDX-License-Identifier: MIT
/* How soon dead keys go, what that costs, and what clients notice of it. */
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "cases.h"
#include "data.h"
#include "figure.h"

#define MANY_KEYS 1000000

static uint64_t keys_with_ttl(void)
{
	uint64_t expires;

	must(kcache_count(cache, 0, NULL, &expires), "count");
	return expires;
}

void bench_dead_keys(void)
{
	uint64_t lasting = scaled(500000), dying = scaled(50000), ttl_ms = scaled(3000);

	fill(0, lasting, HOUR_MS, NULL);
	fill(lasting, dying, ttl_ms, NULL);
	sleep_until(now_ns() + ttl_ms * MILLISECOND + scaled(SECOND));
	figure(100.0 * (keys_with_ttl() - lasting) / dying, "%", AT_MOST(1), "dead-keys.left");
}

static double idle_seconds(void)
{
	FILE *file = fopen("/proc/uptime", "re");
	char line[64], *idle;

	if (!file || !fgets(line, sizeof(line), file))
		err(EXIT_ERROR, "/proc/uptime");
	fclose(file);
	strtod(line, &idle);
	return strtod(idle, NULL);
}

/*
 * Sleep, and print the share of a CPU that expiry took. A counting guest does nothing else, so
 * there all time that was not idle is charged to it, timers and wake-ups included.
 */
static void watch_expiry(const char *name, uint64_t duration, double most_percent)
{
	uint64_t cycles_us = counter("expire_cycle_cpu_microseconds");
	uint64_t expired = counter("expired_keys"), start = now_ns();
	double idle = idle_seconds(), seconds;

	sleep_until(start + scaled(duration));
	idle = idle_seconds() - idle;
	seconds = (double)(now_ns() - start) / SECOND;
	cycles_us = counter("expire_cycle_cpu_microseconds") - cycles_us;
	figure((counter("expired_keys") - expired) / seconds, "keys/s", NO_TARGET,
	       "%s.deaths", name);
	figure(cycles_us / seconds / 1e4, "%", if_counting(AT_MOST(most_percent)),
	       "%s.cycles", name);
	if (counting)
		figure(100 * (1 - idle / seconds), "%", AT_MOST(most_percent), "%s.machine", name);
}

void bench_expiry_idle(void)
{
	fill(0, scaled(MANY_KEYS), HOUR_MS, NULL);
	/* Idle time is told in hundredths of a second, and a counting guest skips over it. */
	watch_expiry("expiry-idle", (counting ? 200 : 5) * SECOND, 0.1);
}

/* Deadlines are spread so that 10,000 pass each second, in no relation to the order of writing. */
#define STEADY_KEYS	(MANY_KEYS + 100000)
#define STEADY_SPAN_MS	(STEADY_KEYS / 10)

static void spread_deadline(struct kcache_op *op, uint64_t id __attribute__((unused)))
{
	op->ttl_ms = 1 + next_random() % scaled(STEADY_SPAN_MS);
}

void bench_expiry_steady(void)
{
	fill(0, scaled(STEADY_KEYS), HOUR_MS, spread_deadline);
	sleep_until(now_ns() + scaled(SECOND));
	watch_expiry("expiry-steady", (counting ? 20 : 5) * SECOND, 1.5);
}

static void make_absolute(struct kcache_op *op, uint64_t id __attribute__((unused)))
{
	op->flags |= KCACHE_F_ABSTIME;
}

/* Store @count keys with one deadline that has yet to come, and return it on now_ns()'s clock. */
static uint64_t fill_doomed(uint64_t count)
{
	for (int64_t lead_ms = scaled(4000);; lead_ms *= 3) {
		int64_t deadline_ms = unix_ms() + lead_ms, left_ms;

		fill(0, count, deadline_ms, make_absolute);
		left_ms = deadline_ms - unix_ms();
		if (left_ms > 10)
			return now_ns() + left_ms * MILLISECOND;
		scratch_reset();
	}
}

void bench_mass_death(void)
{
	uint64_t count = scaled(MANY_KEYS), deadline = fill_doomed(count), left = count;
	uint64_t wake = deadline - 5 * MILLISECOND, end = deadline + 60 * SECOND;
	uint64_t longest = 0, mostly_gone = end;

	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 50 }))
		note("mass-death: the client is not real-time: %s", strerror(errno));
	set_id(count, KCACHE_NO_TTL);
	for (uint64_t tick = 0; wake < end; tick++, wake += MILLISECOND) {
		uint64_t done;

		sleep_until(wake);
		get_id(count);
		set_id(count, KCACHE_NO_TTL);
		done = now_ns();
		if (done - wake > longest)
			longest = done - wake;
		if (tick % 10 || !left)
			continue;

		left = keys_with_ttl();
		if (left <= count / 100 && done < mostly_gone)
			mostly_gone = done;
		/* Stay for a while after the last, when memory is handed back. */
		if (!left)
			end = done + scaled(500 * MILLISECOND);
	}
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });

	if (left > count / 100)
		errx(EXIT_ERROR, "mass-death: over 1%% of the keys are left after a minute");
	figure(longest / 1e3, "us", if_counting(AT_MOST(1000)), "mass-death.longest");
	figure((double)(int64_t)(mostly_gone - deadline) / SECOND, "s", if_counting(AT_MOST(4)),
	       "mass-death.gone");
}
