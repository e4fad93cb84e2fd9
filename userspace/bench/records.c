// SPDX-License-Identifier: MIT
#include <err.h>
#include <math.h>
#include <stdlib.h>

#include "cases.h"
#include "records.h"

#define ORDER_LEN	(1U << 18)
#define ZIPF_EXPONENT	0.99

const struct peer *const peers[PEERS] = {
	&kcache_peer, &redis_peer, &valkey_peer, &memcached_peer, &lmdb_peer, &bpf_peer,
};

static struct record *records;
size_t record_count, order_len;

static void make_records(void)
{
	if (records)
		return;
	record_count = scaled(WORKLOAD_KEYS);
	order_len = quick ? ORDER_LEN >> 7 : ORDER_LEN;
	records = map_memory(record_count * sizeof(*records), false);
	for (size_t i = 0; i < record_count; i++) {
		memcpy(records[i].key, "key:", 4);
		for (size_t at = KEY_LEN, rest = i; at > 4; rest /= 10)
			records[i].key[--at] = '0' + rest % 10;
		records[i].value = value_of(i);
	}
}

/* Ranks are scattered, so that the popular keys are not neighbours in a sorted store. */
static void draw_zipf(const struct record **drawn)
{
	uint64_t *below = calloc(record_count + 1, sizeof(*below));

	if (!below)
		err(EXIT_ERROR, "Zipf");
	for (size_t rank = 1; rank <= record_count; rank++)
		below[rank] = below[rank - 1] + (uint64_t)(0x1p40 * pow(rank, -ZIPF_EXPONENT));
	for (size_t i = 0; i < order_len; i++) {
		uint64_t point = next_random() % below[record_count];
		size_t low = 0, high = record_count;

		while (high - low > 1) {
			size_t middle = (low + high) / 2;

			if (below[middle] <= point)
				low = middle;
			else
				high = middle;
		}
		drawn[i] = &records[low * 7919 % record_count];
	}
	free(below);
}

const struct record **order_for(enum pattern pattern)
{
	static const struct record **orders[PATTERNS];

	if (orders[pattern])
		return orders[pattern];
	orders[pattern] = map_memory(order_len * sizeof(void *), false);
	if (pattern == ZIPF) {
		draw_zipf(orders[pattern]);
		return orders[pattern];
	}
	for (size_t i = 0; i < order_len; i++)
		orders[pattern][i] = &records[pattern == HOT ? record_count / 3 :
							       next_random() % record_count];
	return orders[pattern];
}

void disconnect(const struct peer *peer)
{
	if (peer->disconnect)
		peer->disconnect();
}

void store_records(const struct peer *peer)
{
	const struct record *batch[BATCH];

	peer->connect();
	for (size_t first = 0; first < record_count; first += BATCH) {
		for (size_t i = 0; i < BATCH; i++)
			batch[i] = &records[(first + i) % record_count];
		peer->operations[SET_BATCH](batch);
	}
	disconnect(peer);
	/* What a server does in the background after a fill is no part of the next figure. */
	if (peer->kind == PEER_SERVER)
		sleep_until(now_ns() + scaled(counting ? 5 * SECOND : SECOND));
}

void for_each_peer(void (*run)(const struct peer *peer))
{
	make_records();
	for (size_t i = 0; i < PEERS; i++) {
		if (peer_selected(i) && peers[i]->start()) {
			store_records(peers[i]);
			run(peers[i]);
			peers[i]->stop();
		}
	}
}
