/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_ROOM_H
#define _KCACHE_ROOM_H

#include "place.h"

#define KCACHE_NO_CLASS	U8_MAX

/**
 * struct kcache_room - One who needs memory from a cache that may be full
 * @cache: The cache.
 * @keep: The version of the key being written. Evicting that would lose the old
 *	value of a write that may yet be refused.
 * @keep_too: That of the key that a rename would replace.
 * @kept: The memory that @keep holds.
 * @booked: What it has booked for a large value.
 * @slot: A slot that has been got for it. Nothing may fault while it holds one.
 * @class: The class of @slot, or that of the slot it is looking for.
 * @cause: The counter for what it evicts.
 * @urgent: It may use the reserve.
 * @gentle: It may evict nothing, and so may use the headroom.
 * @round: The round of bookings that @booked is in.
 */
struct kcache_room {
	struct kcache *cache;
	u64 keep;
	u64 keep_too;
	size_t kept;
	size_t booked;
	struct kcache_entry *slot;
	u8 class;
	u8 cause;
	bool urgent;
	bool gentle;
	u32 round;
};

static __always_inline struct kcache_room kcache_room(struct kcache *cache)
{
	struct kcache_room room __uninitialized;

	/* One by one, as in kcache_place_enter(). */
	room.cache = cache;
	room.keep = 0;
	room.keep_too = 0;
	room.kept = 0;
	room.booked = 0;
	room.slot = NULL;
	room.class = KCACHE_NO_CLASS;
	room.cause = KCACHE_EVICTED_WRITE;
	room.urgent = false;
	room.gentle = false;
	room.round = 0;
	return room;
}

/* For what a client needs besides keys. A read-only one changes none, not even by eviction. */
static inline struct kcache_room kcache_room_for(const struct kcache_client *client)
{
	struct kcache_room room = kcache_room(client->cache);

	room.gentle = !client->writable;
	return room;
}

/* All of these may sleep and evict. Their errors are ENOSPC, ENOMEM, EINTR and ENODEV. */
int kcache_room_charge(struct kcache_room *room, size_t bytes);
int kcache_room_charge_overhead(struct kcache_room *room, size_t bytes);
int kcache_room_slot(struct kcache_room *room, unsigned int class);
void *kcache_room_zalloc(struct kcache_room *room, size_t size);
struct kcache_vector *kcache_room_vector(struct kcache_room *room, unsigned int nr_pages);
int kcache_room_table(struct kcache_room *room, unsigned int db);
int kcache_room_split(struct kcache_room *room, const struct kcache_key *key, bool needs_node);

/* Spare @entry, which may be NULL, from now on. */
static inline void kcache_room_keep(struct kcache_room *room, struct kcache_entry *entry)
{
	room->keep = entry ? kcache_entry_version(entry) : 0;
	room->kept = entry ? kcache_entry_footprint(entry) : 0;
}

struct kcache_entry *kcache_room_slot_now(struct kcache_room *room, struct kcache_place *place,
					  unsigned int class);

static inline bool kcache_room_spares(const struct kcache_room *room, u64 version)
{
	return version == room->keep || version == room->keep_too;
}

static inline void kcache_room_release(struct kcache_room *room)
{
	if (likely(room->class == KCACHE_NO_CLASS))
		return;
	if (room->slot)
		kcache_slot_free(room->cache, room->slot, room->class);
	room->slot = NULL;
	room->class = KCACHE_NO_CLASS;
}

#endif /* _KCACHE_ROOM_H */
