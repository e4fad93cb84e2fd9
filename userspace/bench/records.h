/* SPDX-License-Identifier: MIT */
/* The standard workload: 100,000 keys of 16 B with values of 100 B, in orders drawn beforehand. */
#ifndef BENCH_RECORDS_H
#define BENCH_RECORDS_H

#include "peer.h"

#define PEERS 6

enum pattern { UNIFORM, HOT, ZIPF, PATTERNS };

extern const struct peer *const peers[PEERS];
/* The second is a power of two. */
extern size_t record_count, order_len;

/* Start each peer that was asked for, store the records in it, call @run and stop it. */
void for_each_peer(void (*run)(const struct peer *peer));
void store_records(const struct peer *peer);
void disconnect(const struct peer *peer);
const struct record **order_for(enum pattern pattern);

#endif
