// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "keymap.h"
#include "random.h"

#define SLOTS_MIN	16
#define SLOTS_MAX	(1UL << 31)
#define SLOTS_WIPED_PER_KEY 16

struct keymap_slot {
	uint32_t hash;
	uint32_t taken_by;	/* the key's number plus 1 */
};

static size_t capacity(size_t slot_count)
{
	return slot_count / 4 * 3;
}

static uint32_t hash_key(const struct keymap *map, struct resp_str key)
{
	return XXH3_64bits_withSeed(key.ptr, key.len, map->seed);
}

/* The key's slot, or the free one where it belongs. */
static struct keymap_slot *find_slot(const struct keymap *map, struct resp_str key, uint32_t hash)
{
	for (size_t at = hash;; at++) {
		struct keymap_slot *slot = &map->slots[at & (map->slot_count - 1)];
		struct resp_str other;

		if (!slot->taken_by)
			return slot;
		if (slot->hash != hash)
			continue;
		other = keymap_key(map, slot->taken_by - 1);
		if (other.len == key.len && !memcmp(other.ptr, key.ptr, key.len))
			return slot;
	}
}

static bool grow_arrays(struct keymap *map, size_t count)
{
	void *grown = reallocarray(map->key_ends, count, sizeof(*map->key_ends));

	if (!grown)
		return false;
	map->key_ends = grown;
	if (!map->value_size)
		return true;
	grown = reallocarray(map->values, count, map->value_size);
	if (grown)
		map->values = grown;
	return grown;
}

static bool grow_slots(struct keymap *map)
{
	size_t slot_count = map->slot_count ? 2 * map->slot_count : SLOTS_MIN;
	struct keymap_slot *slots;

	if (map->slot_count == SLOTS_MAX || !grow_arrays(map, capacity(slot_count)))
		return false;
	slots = reallocarray(NULL, slot_count, sizeof(*slots));
	if (!slots)
		return false;
	/* Each page from calloc() would fault twice: as a slot is looked at, and as it is taken. */
	memset(slots, 0, slot_count * sizeof(*slots));
	for (size_t i = 0; i < map->slot_count; i++) {
		size_t at = map->slots[i].hash;

		if (!map->slots[i].taken_by)
			continue;
		while (slots[at & (slot_count - 1)].taken_by)
			at++;
		slots[at & (slot_count - 1)] = map->slots[i];
	}
	free(map->slots);
	map->slots = slots;
	map->slot_count = slot_count;
	if (!map->seed)
		map->seed = random_number();
	return true;
}

ssize_t keymap_add(struct keymap *map, struct resp_str key)
{
	struct keymap_slot *slot;
	uint32_t hash;
	char *copy;

	if (map->count == capacity(map->slot_count) && !grow_slots(map))
		return -ENOMEM;
	hash = hash_key(map, key);
	slot = find_slot(map, key, hash);
	if (slot->taken_by)
		return slot->taken_by - 1;

	copy = resp_buf_reserve(&map->keys, key.len);
	if (!copy)
		return -ENOMEM;
	memcpy(copy, key.ptr, key.len);
	map->keys.len += key.len;
	map->key_ends[map->count] = map->keys.len;
	if (map->value_size)
		memset(keymap_value(map, map->count), 0, map->value_size);
	*slot = (struct keymap_slot){ .hash = hash, .taken_by = map->count + 1 };
	return map->count++;
}

ssize_t keymap_find(const struct keymap *map, struct resp_str key)
{
	size_t taken_by = map->count ? find_slot(map, key, hash_key(map, key))->taken_by : 0;

	return taken_by ? (ssize_t)taken_by - 1 : -ENOENT;
}

void keymap_clear(struct keymap *map)
{
	free(map->slots);
	free(map->key_ends);
	free(map->values);
	resp_buf_free(&map->keys);
	*map = (struct keymap){ .value_size = map->value_size, .seed = map->seed };
}

void keymap_reuse(struct keymap *map)
{
	/* Wiping a table that earlier keys made large would cost more than a new one. */
	if (map->slot_count > SLOTS_WIPED_PER_KEY * (map->count + SLOTS_MIN)) {
		keymap_clear(map);
	} else if (map->count) {
		memset(map->slots, 0, map->slot_count * sizeof(*map->slots));
		map->keys.len = 0;
		map->count = 0;
	}
}
