// SPDX-License-Identifier: MIT
/*
 * A BPF LRU hash map. It has no get of many keys: BPF_MAP_LOOKUP_BATCH walks the whole map and
 * takes none. Each call passes only the part of union bpf_attr that it needs.
 */
#include <err.h>
#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "figure.h"
#include "peer.h"

#define ATTR_THROUGH(field) \
	(offsetof(union bpf_attr, field) + sizeof(((union bpf_attr *)0)->field))

static int map;
static union bpf_attr single, many;
static char keys[BATCH][KEY_LEN], values[BATCH][VALUE_LEN];

static inline void call(int command, union bpf_attr *attr, size_t size)
{
	if (syscall(SYS_bpf, command, attr, size))
		err(EXIT_ERROR, "BPF map");
}

static bool start(void)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_LRU_HASH;
	attr.key_size = KEY_LEN;
	attr.value_size = VALUE_LEN;
	/* The map evicts before it is full, as each CPU holds some of the free entries. */
	attr.max_entries = 2 * WORKLOAD_KEYS;
	map = syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));
	if (map < 0)
		note("bpf: left out: %s", strerror(errno));
	return map >= 0;
}

static void stop(void)
{
	close(map);
}

static void prepare_calls(void)
{
	single.map_fd = map;
	many.batch.map_fd = map;
	many.batch.keys = (uintptr_t)keys;
	many.batch.values = (uintptr_t)values;
	many.batch.count = BATCH;
}

static void get(const struct record *const *records)
{
	single.key = (uintptr_t)(*records)->key;
	single.value = (uintptr_t)values[0];
	call(BPF_MAP_LOOKUP_ELEM, &single, ATTR_THROUGH(flags));
	expect_value(values[0], VALUE_LEN, (*records)->value, VALUE_LEN);
}

static void set(const struct record *const *records)
{
	single.key = (uintptr_t)(*records)->key;
	single.value = (uintptr_t)(*records)->value;
	call(BPF_MAP_UPDATE_ELEM, &single, ATTR_THROUGH(flags));
}

static void set_batch(const struct record *const *records)
{
	for (int i = 0; i < BATCH; i++) {
		memcpy(keys[i], records[i]->key, KEY_LEN);
		memcpy(values[i], records[i]->value, VALUE_LEN);
	}
	call(BPF_MAP_UPDATE_BATCH, &many, ATTR_THROUGH(batch));
	expect(many.batch.count, BATCH, "BPF map");
}

const struct peer bpf_peer = {
	"bpf", PEER_KERNEL, start, stop, prepare_calls, NULL, { get, NULL, set, set_batch },
};
