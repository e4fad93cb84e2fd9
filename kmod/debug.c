// SPDX-License-Identifier: GPL-2.0
/* For the tests: delays that widen races, and a check of everything against everything else. */

#include <linux/delay.h>
#include <linux/moduleparam.h>
#include <linux/random.h>

#include "place.h"
#include "reclaim.h"

static unsigned int debug_delay;
module_param(debug_delay, uint, 0644);
MODULE_PARM_DESC(debug_delay, "Chance in 1,000 of a delay at each delicate point");

static atomic_long_t pages_held;

/* Background work shares this, and a check takes it for itself. */
static DECLARE_RWSEM(quiet);

static bool should_delay(void)
{
	return READ_ONCE(debug_delay) && get_random_u32() % 1000 < READ_ONCE(debug_delay);
}

void kcache_debug_delay(void)
{
	if (should_delay())
		udelay(20);
}

void kcache_debug_yield(void)
{
	if (should_delay())
		usleep_range(50, 500);
}

void kcache_debug_work_begin(void)
{
	down_read(&quiet);
}

void kcache_debug_work_end(void)
{
	up_read(&quiet);
}

void kcache_debug_count_pages(long pages)
{
	atomic_long_add(pages, &pages_held);
}

void kcache_debug_exit(void)
{
	WARN(atomic_long_read(&pages_held), "kcache: %ld pages leaked\n",
	     atomic_long_read(&pages_held));
}

/* What a walk of the tables adds up to. */
struct tally {
	struct kcache_census census;
	unsigned long slots[KCACHE_CLASSES_MAX];
	unsigned long segments;
	unsigned long timed_segments;
	size_t bytes;	/* in segments, blobs and slabs */
	bool wrong;
};

#define expect(tally, condition) \
	((tally)->wrong |= WARN_ONCE(!(condition), "kcache: check failed: %s\n", #condition))

static void check_blob(struct tally *tally, struct kcache_blob *blob)
{
	struct kcache_blob *extent, *last = NULL;
	size_t len = 0, footprint = 0;

	for (extent = blob; extent; last = extent, extent = extent->next) {
		len += extent->extent_len;
		footprint += PAGE_SIZE << extent->order;
	}
	expect(tally, len == blob->len && footprint == blob->footprint && last == blob->last);
	expect(tally, refcount_read(&blob->refs) == 1);
	tally->bytes += footprint;
}

static void check_entry(struct tally *tally, struct kcache_place *place, u16 (*overflow)[2])
{
	struct kcache_bucket *bucket = kcache_slot_bucket(place->seg, place->slot), *passed;
	struct kcache_entry *entry = place->entry;
	unsigned int class = kcache_class_of(entry->shape), slot = place->slot;
	struct kcache_slab *slab = PTR_ALIGN_DOWN((void *)entry, kcache_slab_size(class));
	u64 deadline = kcache_entry_deadline(entry);
	struct kcache_key key = kcache_place_key(place);
	size_t footprint = kcache_entry_footprint(entry);

	expect(tally, !kcache_entry_is_free(entry) && kcache_entry_version(entry));
	expect(tally, kcache_entry_is_sealed(entry) && slab->class == class);
	expect(tally,
	       lower_32_bits(key.hash) == hsiphash(key.bytes, key.len, &place->cache->secret.key));
	expect(tally, kcache_segment_covers(place->seg, kcache_hash_position(key.hash)));
	expect(tally, kcache_place_find(place, &key) == entry && place->slot == slot);
	expect(tally,
	       !!(bucket->timed & BIT(slot % KCACHE_BUCKET_SLOTS)) == (deadline != KCACHE_NEVER));
	expect(tally, bucket->earliest <= deadline && place->seg->earliest <= deadline);
	passed = &place->seg->buckets[kcache_hash_bucket(key.hash)];
	expect(tally, kcache_slot_is_displaced(place->seg, slot) == (passed != bucket));
	for (; passed != bucket;
	     passed = kcache_next_bucket(place->seg, passed, kcache_hash_step(key.hash)))
		overflow[passed - place->seg->buckets][kcache_overflow_mask(key.hash) >> 7]++;
	if (kcache_entry_blob(entry))
		check_blob(tally, kcache_entry_blob(entry));

	tally->slots[class]++;
	tally->census.keys++;
	tally->census.bytes += footprint;
	if (deadline != KCACHE_NEVER) {
		tally->census.timed_keys++;
		tally->census.timed_bytes += footprint;
	}
}

static void check_segment(struct tally *tally, struct kcache_place *place)
{
	struct kcache_census before = tally->census;
	struct kcache_segment *seg = place->seg;
	unsigned int slot, b, timed = 0;
	u16 overflow[KCACHE_BUCKETS][2] = {};

	kcache_for_each_slot(slot, seg) {
		kcache_place_move(place, slot);
		check_entry(tally, place, overflow);
	}
	for (b = 0; b < KCACHE_BUCKETS; b++) {
		u8 low = seg->buckets[b].overflow & 0xf, high = seg->buckets[b].overflow >> 4;

		expect(tally, low == overflow[b][0] || low == 0xf);
		expect(tally, high == overflow[b][1] || high == 0xf);
		timed += hweight8(seg->buckets[b].timed);
	}
	expect(tally, seg->count == tally->census.keys - before.keys);
	expect(tally,
	       seg->nr_timed == timed && timed == tally->census.timed_keys - before.timed_keys);
	expect(tally, (seg->earliest == KCACHE_NEVER) == !timed);
	tally->segments++;
	tally->timed_segments += !!timed;
	tally->bytes += PAGE_SIZE;
}

static void check_index(struct tally *tally, struct kcache_expires *expires)
{
	unsigned long count = 0;
	struct rb_node *node;
	u64 earliest;

	spin_lock(&expires->lock);
	earliest = expires->earliest;
	for (node = rb_first_cached(&expires->segments); node; node = rb_next(node)) {
		u64 own = rb_entry(node, struct kcache_segment, expires)->earliest;

		expect(tally, count++ ? own >= earliest : own == earliest);
		earliest = own;
	}
	expect(tally, count == tally->timed_segments && !count == kcache_expires_empty(expires));
	spin_unlock(&expires->lock);
}

static void check_table(struct tally *tally, struct kcache *cache, unsigned int db,
			struct kcache_table *table)
{
	struct kcache_place place;
	u32 position = 0;

	tally->segments = 0;
	tally->timed_segments = 0;
	do {
		kcache_place_lock(&place, cache, db, position);
		if (place.seg) {
			expect(tally, place.seg->prefix == position);
			check_segment(tally, &place);
		}
		position = place.seg ? kcache_segment_end(place.seg) : 0;
		kcache_place_unlock(&place);
		cond_resched();
	} while (position);
	expect(tally, tally->segments == atomic_read(&table->nr_segments));
	check_index(tally, &table->expires);
}

/* The lists against the counts, and each slab's free slots against its head. */
static void check_bin(struct tally *tally, struct kcache_bin *bin)
{
	unsigned long nr_free = 0;
	struct kcache_slab *slab;

	spin_lock(&bin->lock);
	list_for_each_entry(slab, &bin->partial, node) {
		unsigned int slots = kcache_classes[slab->class].slots, chained = 0, offset;

		for (offset = slab->free; offset && chained < slots; chained++) {
			struct kcache_entry *slot = (void *)slab + offset;

			expect(tally, kcache_entry_is_free(slot));
			offset = slot->version_low;
		}
		expect(tally, slab->used && chained && slab->used + chained == slots);
		nr_free += chained;
	}
	expect(tally, nr_free == bin->nr_free && !bin->nr_empty && list_empty(&bin->empty));
	spin_unlock(&bin->lock);
}

static void check_slabs(struct tally *tally, struct kcache *cache)
{
	unsigned int class, arena;

	for (class = 0; class < kcache_nr_classes; class++) {
		struct kcache_class_usage usage = kcache_class_usage(cache, class);

		for (arena = 0; arena < cache->slabs.nr_arenas; arena++)
			check_bin(tally, &cache->slabs.arenas[arena]->bins[class]);
		expect(tally, usage.slabs * kcache_classes[class].slots - usage.free_slots ==
			      tally->slots[class]);
		tally->bytes += usage.slabs * kcache_slab_size(class);
	}
}

/* No client may be at work. Returns -EUCLEAN, after a warning, if anything disagrees. */
int kcache_debug_check(struct kcache *cache)
{
	struct kcache_memory *memory = &cache->memory;
	struct kcache_census census;
	struct kcache_table *table;
	struct tally tally = {};
	unsigned long dbs;
	unsigned int db;
	int idx;

	down_write(&quiet);
	while (kcache_lazyfree_step(cache))
		;
	kcache_drain(cache);

	idx = srcu_read_lock(&kcache_srcu);
	kcache_for_each_table(table, db, dbs, cache)
		check_table(&tally, cache, db, table);
	srcu_read_unlock(&kcache_srcu, idx);
	check_slabs(&tally, cache);

	census = kcache_census(cache);
	expect(&tally, !memcmp(&census, &tally.census, sizeof(census)));
	expect(&tally, !atomic_long_read(&memory->idle) && memory->wanted == KCACHE_RESERVE);
	expect(&tally, kcache_used(cache) == tally.bytes + atomic_long_read(&memory->overhead) -
					     (KCACHE_RESERVE - memory->reserve));
	expect(&tally, !atomic_long_read(&cache->lazyfree.pending_objects) &&
		       !atomic_long_read(&cache->lazyfree.pending_bytes));
	up_write(&quiet);
	return tally.wrong ? -EUCLEAN : 0;
}
