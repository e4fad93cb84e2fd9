// SPDX-License-Identifier: GPL-2.0
/*
 * Objects, in size classes carved from whole pages.
 *
 * A kmem_cache can neither count its pages nor have an object moved, so with
 * one a limit would bound the bytes stored and not the RAM held. Nor could a
 * process map it. Here a slab's pages hold objects alone, an object is wiped as
 * it is freed, and all that the kernel must trust is in the slab's record.
 */

#include <linux/mm.h>
#include <linux/slab.h>

#include "cache.h"

/* A page that holds fewer objects than this may waste too much at its end. */
#define OBJECTS_MIN	8
#define BIG_SLAB	SZ_16K
#define ARENA_BYTES	SZ_16M
#define SPARSEST_OF	8

struct kcache_class kcache_classes[KCACHE_NR_BINS] __ro_after_init;
unsigned int kcache_nr_classes __ro_after_init;
u8 kcache_class_by_size[KCACHE_ENTRY_MAX / KCACHE_OBJECT_ALIGN + 1] __ro_after_init;

static void __init define_class(unsigned int class, unsigned int objects, unsigned int order)
{
	kcache_classes[class].objects = objects;
	kcache_classes[class].order = order;
	kcache_classes[class].size = round_down((PAGE_SIZE << order) / objects, KCACHE_OBJECT_ALIGN);
	kcache_classes[class].footprint = kcache_slab_size(class) / objects;
}

/* All the sizes of which a slab holds the same number share a class. */
static void __init add_entry_class(unsigned int size)
{
	bool big = size > SZ_4K / OBJECTS_MIN;
	unsigned int order = big && PAGE_SIZE < BIG_SLAB ? KCACHE_RUN_ORDER : 0;
	unsigned int objects = (PAGE_SIZE << order) / size;

	/* Each class strands part of a slab, so big ones are only as close as waste demands. */
	if (big && objects > OBJECTS_MIN)
		objects = round_down(objects, 2);
	define_class(kcache_nr_classes++, objects, order);
}

void __init kcache_slab_module_init(void)
{
	unsigned int size;

	BUILD_BUG_ON(2 * KCACHE_ENTRY_MAX > BIG_SLAB);
	BUILD_BUG_ON(KCACHE_ENTRY_MAX % KCACHE_OBJECT_ALIGN);
	BUILD_BUG_ON(KCACHE_INLINE_MAX > KCACHE_SHAPE_INLINE_MAX);
	BUILD_BUG_ON(KCACHE_SLOTS * sizeof(u32) > sizeof(struct kcache_cell_hits));
	BUILD_BUG_ON(PAGE_SIZE > SZ_64K);

	for (size = sizeof(struct kcache_entry); size <= KCACHE_ENTRY_MAX;
	     size += KCACHE_OBJECT_ALIGN) {
		if (!kcache_nr_classes || size > kcache_classes[kcache_nr_classes - 1].size)
			add_entry_class(size);
		kcache_class_by_size[size / KCACHE_OBJECT_ALIGN] = kcache_nr_classes - 1;
	}
	define_class(KCACHE_CLASS_SEGMENT, PAGE_SIZE / sizeof(struct kcache_segment_page), 0);
	define_class(KCACHE_CLASS_NODE, PAGE_SIZE / sizeof(struct kcache_node_page), 0);
	define_class(KCACHE_CLASS_TALLY, PAGE_SIZE / sizeof(struct kcache_cell_hits), 0);
	kcache_classes[KCACHE_CLASS_TALLY].area = KCACHE_AREA_TALLY;
}

static unsigned int nr_arenas(const struct kcache *cache)
{
	/* Pairs with add_arena(). */
	return smp_load_acquire(&cache->slabs.nr_arenas);
}

static unsigned int own_arena(const struct kcache *cache)
{
	/* Pairs with kcache_slabs_resize(). */
	return raw_smp_processor_id() % smp_load_acquire(&cache->slabs.nr_active);
}

static struct kcache_bin *bin_at(struct kcache *cache, unsigned int arena, unsigned int class)
{
	return &cache->slabs.arenas[arena]->bins[class];
}

static int add_arena(struct kcache *cache)
{
	struct kcache_slabs *slabs = &cache->slabs;
	struct kcache_arena *arena = kzalloc(sizeof(*arena), KCACHE_GFP);
	unsigned int class;

	if (!arena)
		return -ENOMEM;
	for (class = 0; class < KCACHE_NR_BINS; class++) {
		spin_lock_init(&arena->bins[class].lock);
		INIT_LIST_HEAD(&arena->bins[class].partial);
	}
	slabs->arenas[slabs->nr_arenas] = arena;
	/* Pairs with nr_arenas(). */
	smp_store_release(&slabs->nr_arenas, slabs->nr_arenas + 1);
	return 0;
}

/* The first arena is charged with the cache itself. */
int kcache_slabs_init(struct kcache *cache)
{
	cache->slabs.nr_active = 1;
	return add_arena(cache);
}

void kcache_slabs_exit(struct kcache *cache)
{
	struct kcache_slabs *slabs = &cache->slabs;

	while (slabs->nr_arenas > 1)
		kcache_free_overhead(cache, slabs->arenas[--slabs->nr_arenas],
				     sizeof(struct kcache_arena));
	kfree(slabs->arenas[0]);
}

/* Suit the number of arenas to the cache's size. Only the maintenance work calls this. */
void kcache_slabs_resize(struct kcache *cache)
{
	size_t size = kmalloc_size_roundup(sizeof(struct kcache_arena));
	struct kcache_slabs *slabs = &cache->slabs;
	unsigned int want;

	want = clamp_t(size_t, kcache_used(cache) / ARENA_BYTES + 1, 1,
		       min_t(size_t, num_online_cpus(), KCACHE_ARENAS_MAX));
	while (slabs->nr_arenas < want && kcache_charge(cache, size, false)) {
		if (add_arena(cache)) {
			kcache_uncharge(cache, size);
			break;
		}
		kcache_overhead_add(&cache->account, size);
	}
	want = min(want, slabs->nr_arenas);
	if (want != slabs->nr_active)
		/* Pairs with own_arena(). */
		smp_store_release(&slabs->nr_active, want);
}

static unsigned int free_objects(const struct kcache_slab *slab)
{
	return kcache_classes[slab->class].objects - slab->nr_used;
}

/* The slab is not full. */
static void *slab_take_object(struct kcache_slab *slab)
{
	unsigned int word = 0, index;
	void *object;

	while (!~slab->used[word])
		word++;
	index = word * BITS_PER_LONG + ffz(slab->used[word]);
	__set_bit(index, slab->used);
	slab->nr_used++;
	object = kcache_slab_object(slab, index);
	if (IS_ENABLED(CONFIG_KCACHE_DEBUG) && slab->class != KCACHE_CLASS_TALLY)
		WARN_ON_ONCE(memchr_inv(object, 0, kcache_classes[slab->class].size));
	return object;
}

/* Put a slab of @bin that is on no list where it belongs. */
static void slab_file(struct kcache *cache, struct kcache_bin *bin, struct kcache_slab *slab)
{
	lockdep_assert_held(&bin->lock);

	if (!slab->nr_used) {
		WRITE_ONCE(bin->nr_slabs, bin->nr_slabs - 1);
		kcache_slab_put_empty(cache, slab);
	} else if (free_objects(slab)) {
		list_add(&slab->node, &bin->partial);
		WRITE_ONCE(bin->nr_free, bin->nr_free + free_objects(slab));
	}
}

/* Add an empty slab to this CPU's arena, and return its first object. */
static void *slab_open(struct kcache *cache, struct kcache_slab *slab)
{
	void *object = slab_take_object(slab);
	struct kcache_bin *bin;

	slab->arena = own_arena(cache);
	bin = bin_at(cache, slab->arena, slab->class);
	spin_lock(&bin->lock);
	WRITE_ONCE(bin->nr_slabs, bin->nr_slabs + 1);
	slab_file(cache, bin, slab);
	spin_unlock(&bin->lock);
	return object;
}

static noinline void *bin_take(struct kcache_bin *bin)
{
	struct kcache_slab *slab;
	void *object = NULL;

	spin_lock(&bin->lock);
	if (likely(bin->nr_free)) {
		slab = list_first_entry(&bin->partial, struct kcache_slab, node);
		object = slab_take_object(slab);
		WRITE_ONCE(bin->nr_free, bin->nr_free - 1);
		if (!free_objects(slab))
			list_del(&slab->node);
	}
	spin_unlock(&bin->lock);
	return object;
}

static __always_inline void *bin_alloc(struct kcache_bin *bin)
{
	return READ_ONCE(bin->nr_free) ? bin_take(bin) : NULL;
}

static noinline void *alloc_from_empty(struct kcache *cache, unsigned int class)
{
	struct kcache_slab *slab = kcache_slab_take_empty(cache, class);

	return slab ? slab_open(cache, slab) : NULL;
}

/* A zeroed object from this CPU's arena or an empty slab, or NULL. Never sleeps. */
void *kcache_object_alloc(struct kcache *cache, unsigned int class)
{
	void *object = bin_alloc(bin_at(cache, own_arena(cache), class));

	if (!object && kcache_idle(&cache->account))
		object = alloc_from_empty(cache, class);
	return object;
}

/* The same from any arena, and from an empty slab only if @use_empty. */
void *kcache_object_alloc_any(struct kcache *cache, unsigned int class, bool use_empty)
{
	unsigned int arena = nr_arenas(cache);
	void *object = NULL;

	while (!object && arena--)
		object = bin_alloc(bin_at(cache, arena, class));
	if (!object && use_empty && kcache_idle(&cache->account))
		object = alloc_from_empty(cache, class);
	return object;
}

/* The first object of a new slab, or an error of kcache_slab_new(). */
void *kcache_object_alloc_slab(struct kcache *cache, unsigned int class)
{
	struct kcache_slab *slab = kcache_slab_new(cache, class);

	return IS_ERR(slab) ? slab : slab_open(cache, slab);
}

/* Where a process that has mapped the object's area finds it. */
u64 kcache_object_offset(const void *object)
{
	const struct kcache_slab *slab = kcache_slab_of(object);

	return (u64)slab->number * PAGE_SIZE + (object - slab->base);
}

/* Nothing that a reader can validate may lead to @object any more. */
void kcache_object_free(struct kcache *cache, void *object, unsigned int class)
{
	struct kcache_slab *slab = kcache_slab_of(object);
	struct kcache_bin *bin = bin_at(cache, slab->arena, class);
	unsigned int index = (u32)(object - slab->base) / kcache_classes[class].size;
	bool was_full;

	if (IS_ENABLED(CONFIG_KCACHE_DEBUG))
		WARN_ON_ONCE(slab->class != class || !test_bit(index, slab->used));
	memset(object, 0, kcache_classes[class].size);

	spin_lock(&bin->lock);
	was_full = !free_objects(slab);
	__clear_bit(index, slab->used);
	slab->nr_used--;
	if (unlikely(slab->isolated)) {
		/* It is filed when it is put back. */
	} else if (was_full) {
		slab_file(cache, bin, slab);
	} else if (slab->nr_used) {
		WRITE_ONCE(bin->nr_free, bin->nr_free + 1);
	} else {
		list_del(&slab->node);
		WRITE_ONCE(bin->nr_free, bin->nr_free + 1 - free_objects(slab));
		slab_file(cache, bin, slab);
	}
	if (kcache_class_is_sparse(class, bin->nr_free) && class < KCACHE_CLASSES_MAX) {
		if (!test_bit(class, cache->slabs.sparse))
			set_bit(class, cache->slabs.sparse);
		kcache_maintain_soon(cache);
	}
	spin_unlock(&bin->lock);
}

/* A snapshot, taken without locks. */
struct kcache_class_usage kcache_class_usage(struct kcache *cache, unsigned int class)
{
	struct kcache_class_usage usage = {};
	unsigned int arena = nr_arenas(cache);

	while (arena--) {
		struct kcache_bin *bin = bin_at(cache, arena, class);

		usage.slabs += READ_ONCE(bin->nr_slabs);
		usage.free_objects += READ_ONCE(bin->nr_free);
	}
	return usage;
}

/* What compaction could free. */
size_t kcache_slabs_slack(struct kcache *cache)
{
	unsigned int class;
	size_t slack = 0;

	for (class = 0; class < kcache_nr_classes; class++)
		slack += kcache_class_usage(cache, class).free_objects /
			 kcache_classes[class].objects * kcache_slab_size(class);
	return slack;
}

/* Withdraw a sparse slab of @class from allocation, so that it can be emptied. */
struct kcache_slab *kcache_slab_isolate(struct kcache *cache, unsigned int class)
{
	struct kcache_bin *bin = bin_at(cache, 0, class);
	unsigned int arena = nr_arenas(cache), left = SPARSEST_OF;
	struct kcache_slab *slab, *sparsest = NULL;

	while (--arena)
		if (READ_ONCE(bin_at(cache, arena, class)->nr_free) > READ_ONCE(bin->nr_free))
			bin = bin_at(cache, arena, class);

	spin_lock(&bin->lock);
	/* Slabs join at the head when nearly full, and have longest to empty at the tail. */
	list_for_each_entry_reverse(slab, &bin->partial, node) {
		if (!sparsest || slab->nr_used < sparsest->nr_used)
			sparsest = slab;
		if (!--left)
			break;
	}
	if (sparsest) {
		list_del(&sparsest->node);
		WRITE_ONCE(bin->nr_free, bin->nr_free - free_objects(sparsest));
		sparsest->isolated = true;
	}
	spin_unlock(&bin->lock);
	return sparsest;
}

/* Returns whether the isolated slab has become empty. */
bool kcache_slab_put_back(struct kcache *cache, struct kcache_slab *slab)
{
	struct kcache_bin *bin = bin_at(cache, slab->arena, slab->class);
	bool empty;

	spin_lock(&bin->lock);
	slab->isolated = false;
	empty = !slab->nr_used;
	slab_file(cache, bin, slab);
	spin_unlock(&bin->lock);
	return empty;
}
