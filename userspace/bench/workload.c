// SPDX-License-Identifier: MIT
/* What a key of the standard workload costs in kcache and in each peer. */
#include "cases.h"
#include "figure.h"
#include "records.h"

/* The library's room for one local copy of a record, with its share of the index. */
#define LOCAL_COPY	166

static const struct workload {
	const char *name;
	enum operation operation;
	enum pattern pattern;		/* kcache keeps local copies for all but UNIFORM */
	double most;			/* instructions; these four are targets, or 0 */
	double most_ttl_percent;
	double most_ttl_extra;
	double lead[PEER_KINDS];	/* the best such peer's instructions over kcache's */
} workloads[] = {
	{ "get", GET, UNIFORM, 1800, 10, 0, { 0, 16, 1.2, 1.45 } },
	{ "get32", GET_BATCH, UNIFORM, 800, 0, 0, { 0, 4, 2.8, 0 } },
	{ "set", SET, UNIFORM, 2600, 20, 0, { 0, 16, 3.5, 1.6 } },
	{ "set32", SET_BATCH, UNIFORM, 0, 0, 0, { 0, 4.5, 3, 0 } },
	{ "hot", GET, HOT, 0, 0, 90, { 0, 100, 8, 0 } },
	{ "zipf", GET, ZIPF, 0, 0, 0, { 0, 36, 2.5, 0 } },
};

static bool is_batch(const struct workload *workload)
{
	return workload->operation == GET_BATCH || workload->operation == SET_BATCH;
}

/* What is being timed. */
static const struct record **order;
static operation_fn *operation;

static void step_single(uint64_t step)
{
	operation(&order[step & (order_len - 1)]);
}

static void step_batch(uint64_t step)
{
	operation(&order[step * BATCH & (order_len - 1)]);
}

static double time_local_copies(const struct workload *workload)
{
	uint64_t next = 0, calls;
	double cost;

	time_steps(step_single, &next, order_len / 2);
	calls = counter("total_commands_processed");
	cost = time_steps(step_single, &next, order_len / 2);
	calls = counter("total_commands_processed") - calls;
	if (kcache_peer_options.ttl_ms == KCACHE_NO_TTL)
		figure(100 - 200.0 * calls / order_len, "%", NO_TARGET, "%s.served-locally",
		       workload->name);
	return cost;
}

/* The time for one key. */
static double time_workload(const struct peer *peer, const struct workload *workload)
{
	bool local = peer == &kcache_peer && workload->pattern != UNIFORM;
	double cost;

	order = order_for(workload->pattern);
	operation = peer->operations[workload->operation];
	kcache_peer_options.local_bytes = local ? record_count / 10 * LOCAL_COPY : 0;
	peer->connect();
	if (local)
		cost = time_local_copies(workload);
	else if (is_batch(workload))
		cost = time_step(step_batch) / BATCH;
	else
		cost = time_step(step_single);
	disconnect(peer);
	kcache_peer_options.local_bytes = 0;
	return cost;
}

static struct target at_most_if_set(double most)
{
	return most ? if_counting(AT_MOST(most)) : NO_TARGET;
}

/* For each workload, the least time of each kind of peer, or 0. */
static double best[ARRAY_SIZE(workloads)][PEER_KINDS];

/* Once a process has kept local copies each write tells them, so those workloads come last. */
static bool local_turn;

static bool is_due(const struct workload *workload)
{
	return case_selected(workload->name) && local_turn == (workload->pattern != UNIFORM);
}

static void run_peer(const struct peer *peer)
{
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		const struct workload *workload = &workloads[i];
		double cost, *least = &best[i][peer->kind];

		if (!is_due(workload) || !peer->operations[workload->operation])
			continue;
		cost = time_workload(peer, workload);
		figure(cost, time_unit(), at_most_if_set(peer == &kcache_peer ? workload->most : 0),
		       "%s.%s", workload->name, peer->name);
		if (!*least || cost < *least)
			*least = cost;
	}
}

static void run_with_ttl(void)
{
	kcache_peer_options.ttl_ms = HOUR_MS;
	store_records(&kcache_peer);
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		const struct workload *workload = &workloads[i];
		double cost, plain = best[i][PEER_KCACHE];

		if (!is_due(workload))
			continue;
		cost = time_workload(&kcache_peer, workload);
		figure(cost, time_unit(), NO_TARGET, "%s.kcache-ttl", workload->name);
		if (workload->most_ttl_percent)
			figure(100 * (cost / plain - 1), "%",
			       at_most_if_set(workload->most_ttl_percent), "%s.ttl-adds",
			       workload->name);
		if (workload->most_ttl_extra)
			figure(cost - plain, time_unit(), at_most_if_set(workload->most_ttl_extra),
			       "%s.ttl-adds", workload->name);
	}
	kcache_peer_options.ttl_ms = KCACHE_NO_TTL;
	store_records(&kcache_peer);
}

static void run_unpacked(void)
{
	kcache_peer_options.unpacked = true;
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++)
		if (is_batch(&workloads[i]) && is_due(&workloads[i]))
			figure(time_workload(&kcache_peer, &workloads[i]), time_unit(), NO_TARGET,
			       "%s.kcache-unpacked", workloads[i].name);
	kcache_peer_options.unpacked = false;
}

static void print_leads(void)
{
	static const char *const kinds[PEER_KINDS] = { "", "server", "lmdb", "bpf" };

	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		for (int kind = PEER_SERVER; kind < PEER_KINDS; kind++) {
			double lead = workloads[i].lead[kind];

			if (best[i][kind] && best[i][PEER_KCACHE])
				figure(best[i][kind] / best[i][PEER_KCACHE], "x",
				       lead ? if_counting(AT_LEAST(lead)) : NO_TARGET, "%s.vs-%s",
				       workloads[i].name, kinds[kind]);
		}
	}
}

static void run_all_workloads(const struct peer *peer)
{
	for (int turn = 0; turn < 2; turn++) {
		local_turn = turn;
		run_peer(peer);
		if (peer == &kcache_peer) {
			run_unpacked();
			run_with_ttl();
		}
	}
}

void bench_workload(void)
{
	for_each_peer(run_all_workloads);
	print_leads();
}
