// SPDX-License-Identifier: GPL-2.0
/*
 * Admitting a large value. Its pages are charged one after another, so without a
 * look ahead it could evict everything and still be refused: because it was too
 * large all along, or because other large values were being written beside it.
 */

#include <linux/sched/signal.h>
#include <linux/wait_bit.h>

#include "booking.h"

/* Writes below this part of the limit are too small to get in each other's way. */
#define BOOKING_SHARE	1024
/* A write is not waited for once it has stood still for this long, nor for more than that. */
#define STALL		(HZ / 2)
#define PATIENCE	(10 * HZ)

/**
 * struct bounds - The memory that stays, whatever is evicted
 * @least: At best.
 * @most: At worst.
 */
struct bounds {
	size_t least;
	size_t most;
};

static size_t biggest_slab(void)
{
	return kcache_slab_size(kcache_nr_classes - 1);
}

static size_t table_bytes(struct kcache *cache)
{
	int idx = srcu_read_lock(&kcache_srcu);
	struct kcache_table *table;
	size_t segments = 0;
	unsigned long dbs;
	unsigned int db;

	kcache_for_each_table(table, db, dbs, cache)
		segments += atomic_read(&table->nr_segments);
	srcu_read_unlock(&kcache_srcu, idx);
	return segments * PAGE_SIZE;
}

/* Keys without a TTL. Those with one may be dead, so they can go whatever the policy. */
static void add_lasting_keys(struct kcache *cache, struct bounds *stays)
{
	struct kcache_census census = kcache_census(cache);
	long keys = census.keys - census.timed_keys, bytes = census.bytes - census.timed_bytes;
	unsigned int class;

	if (keys <= 0 || bytes <= 0)
		return;
	stays->least = max_t(size_t, stays->least, bytes + keys * (PAGE_SIZE / KCACHE_SLOTS));
	/* A footprint is rounded down by under a byte. */
	stays->most += bytes + keys + min_t(size_t, table_bytes(cache), keys * PAGE_SIZE);
	for (class = kcache_nr_classes; keys && class--;) {
		if (kcache_class_usage(cache, class).slabs) {
			stays->most += kcache_slab_size(class);
			keys--;
		}
	}
}

static struct bounds what_stays(struct kcache_room *room)
{
	struct kcache *cache = room->cache;
	struct bounds stays = { room->kept, room->kept };
	size_t overhead = atomic_long_read(&cache->memory.overhead);

	if (room->kept)
		stays.most += biggest_slab();
	if (kcache_victims(cache) != KCACHE_VICTIMS_ALL)
		add_lasting_keys(cache, &stays);
	/* Each database keeps a segment, and the key's own may have no table yet. */
	stays.least += overhead + PAGE_SIZE;
	stays.most += overhead + (hweight_long(READ_ONCE(cache->databases)) + 1) * PAGE_SIZE +
		      kcache_table_footprint();
	return stays;
}

/* Book @bytes if no others are booked, or if the sum stays within @space. */
static bool try_book(struct kcache_room *room, size_t bytes, size_t space)
{
	struct kcache_memory *memory = &room->cache->memory;

	spin_lock(&memory->lock);
	/* Otherwise each later write would wait for the stalled ones all over again. */
	if (memory->booked && time_after(jiffies, READ_ONCE(memory->progress) + STALL)) {
		memory->booked = 0;
		memory->round++;
	}
	if (!memory->booked || memory->booked + bytes <= space) {
		memory->booked += bytes;
		room->booked = bytes;
		room->round = memory->round;
		kcache_room_progress(room);
	}
	spin_unlock(&memory->lock);
	return room->booked;
}

/* Wait until the writes under way leave @bytes of @space, or seem to have stalled. */
static int take_turn(struct kcache_room *room, size_t bytes, size_t space)
{
	unsigned long give_up = jiffies + PATIENCE;

	/* The wait is in slices, so that a fatal signal or a stall is noticed soon. */
	while (!wait_var_event_timeout(&room->cache->memory.booked, try_book(room, bytes, space),
				       HZ / 50)) {
		if (fatal_signal_pending(current))
			return -EINTR;
		if (time_after(jiffies, give_up))
			space = SIZE_MAX;
	}
	return 0;
}

/*
 * Prepare to write a value of @len bytes. One that cannot fit is refused at once.
 * One that might not may use dead keys and slack, but evicts nothing.
 */
int kcache_room_book(struct kcache_room *room, size_t len)
{
	struct kcache *cache = room->cache;
	size_t ceiling = kcache_memory_ceiling(cache);
	/* At best in large extents, with an entry in a slab of one page; at worst the opposite. */
	size_t least = kcache_blob_footprint(len) + PAGE_SIZE;
	size_t most = (len / KCACHE_INLINE_MAX + 1) * SZ_4K + PAGE_SIZE + biggest_slab();
	bool books = most >= ceiling / BOOKING_SHARE + 2 * biggest_slab();
	struct bounds stays;

	if (!books && kcache_used(cache) + most <= ceiling)
		return 0;
	if (atomic_long_read(&cache->memory.overhead) + PAGE_SIZE + least >
	    min(kcache_write_limit(cache), kcache_memory_total_limit()))
		return -EFBIG;

	stays = what_stays(room);
	if (stays.least + least > ceiling)
		return -ENOSPC;
	room->gentle = stays.most + most > ceiling;
	return books ? take_turn(room, most, ceiling - min(stays.most, ceiling)) : 0;
}

void kcache_room_unbook(struct kcache_room *room)
{
	struct kcache_memory *memory = &room->cache->memory;

	if (!room->booked)
		return;
	spin_lock(&memory->lock);
	if (room->round == memory->round)
		memory->booked -= room->booked;
	spin_unlock(&memory->lock);
	/* Pairs with the barrier of a waiter that goes to sleep, as wake_up_var() asks. */
	smp_mb();
	wake_up_var(&memory->booked);
}
