// SPDX-License-Identifier: MIT
/* Wall-clock throughput and latency of the standard workload, with one client process and two. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"
#include "figure.h"
#include "records.h"

#define CLIENTS_MAX	2
#define SAMPLES_MAX	(1U << 20)

struct shared {
	pthread_barrier_t ready;
	struct client {
		uint64_t start, end, count;
		uint32_t latencies[SAMPLES_MAX];
	} clients[CLIENTS_MAX];
};

static void run_client(const struct peer *peer, operation_fn *operation, struct shared *shared,
		       int number)
{
	const struct record **order = order_for(UNIFORM);
	struct client *client = &shared->clients[number];
	size_t first = number * order_len / CLIENTS_MAX, count = 0;
	uint64_t last, end;

	peer->connect();
	for (size_t i = 0; i < scaled(1000); i++)
		operation(&order[i]);
	/* No page fault is to pass for latency. */
	memset(client->latencies, 0, scaled(sizeof(client->latencies)));
	pthread_barrier_wait(&shared->ready);

	last = client->start = now_ns();
	end = last + scaled(SECOND);
	while (last < end && count < SAMPLES_MAX) {
		uint64_t now;

		operation(&order[(first + count) & (order_len - 1)]);
		now = now_ns();
		client->latencies[count++] = now - last < UINT32_MAX ? now - last : UINT32_MAX;
		last = now;
	}
	client->end = last;
	client->count = count;
	disconnect(peer);
}

static int compare_latencies(const void *a, const void *b)
{
	uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

	return (first > second) - (first < second);
}

static void print_results(const struct shared *shared, int clients, const char *operation,
			  const char *peer)
{
	static const double percentiles[] = { 50, 99, 99.9 };
	static uint32_t all[CLIENTS_MAX * SAMPLES_MAX];
	uint64_t start = UINT64_MAX, end = 0, count = 0;

	for (const struct client *client = shared->clients; client < shared->clients + clients;
	     client++) {
		memcpy(all + count, client->latencies, client->count * sizeof(*all));
		count += client->count;
		start = client->start < start ? client->start : start;
		end = client->end > end ? client->end : end;
	}
	qsort(all, count, sizeof(*all), compare_latencies);

	figure((double)count * SECOND / (end - start), "ops/s", NO_TARGET, "clients.%s.%d.%s.rate",
	       operation, clients, peer);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		figure(all[(size_t)(count * percentiles[i] / 100)] / 1000.0, "us", NO_TARGET,
		       "clients.%s.%d.%s.p%g", operation, clients, peer, percentiles[i]);
}

static void run_clients(const struct peer *peer, enum operation operation, int clients)
{
	struct shared *shared = map_memory(sizeof(*shared), true);
	pthread_barrierattr_t attributes;

	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->ready, &attributes, clients);
	for (int number = 0; number < clients; number++) {
		if (!fork_child()) {
			run_client(peer, peer->operations[operation], shared, number);
			_exit(0);
		}
	}
	/* In any order: if one fails, the other waits at the barrier for ever. */
	for (int ended = 0; ended < clients; ended++)
		await_child(-1, "a client");
	print_results(shared, clients, operation == GET ? "get" : "set", peer->name);
	munmap(shared, sizeof(*shared));
}

static void run_peer(const struct peer *peer)
{
	/* Drawn here once, rather than in each client. */
	order_for(UNIFORM);
	for (int clients = 1; clients <= CLIENTS_MAX; clients++) {
		run_clients(peer, GET, clients);
		run_clients(peer, SET, clients);
	}
}

void bench_clients(void)
{
	if (counting)
		note("clients: left out, as it needs a wall clock");
	else
		for_each_peer(run_peer);
}
