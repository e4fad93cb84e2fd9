// SPDX-License-Identifier: GPL-2.0
/*
 * Page numbers, and the rule that keeps a mapping true to them.
 *
 * A process maps a space by faults. Its page table entries hold no reference, so a
 * page must be unmapped before it is freed. And a fault on a hole has to show some
 * page, so that number must be unmapped before it is used again. One rule covers
 * both: a hole whose bit in @mapped is set is stale, and neither its number nor the
 * page that it had is given away until kcache_space_unmap_stale() has been there.
 *
 * A fault cannot put back a page that is being taken away. It calls
 * kcache_space_show() with the lock of its page table held, and keeps that lock
 * until the entries are written. If the page was removed before that call, the fault
 * sees a hole. If not, the removal sees @mapped, and the unmapping that follows waits
 * for the page table's lock.
 */

#include <linux/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "cache.h"

/*
 * Unmapping a run of pages costs each process about as much as unmapping ten pages.
 * So a leaf that keeps losing pages while nobody faults on it is unmapped whole.
 */
#define UNMAPS_BEFORE_WHOLE	2
/* The first number of each aligned run. */
#define RUN_STARTS		0x1111111111111111ULL
#define LEAVES_MAX		(BIT_ULL(KCACHE_AREA_BITS) / PAGE_SIZE / KCACHE_LEAF_PAGES)

static struct kmem_cache *leaf_cache __ro_after_init;

int __init kcache_space_module_init(void)
{
	BUILD_BUG_ON(BITS_PER_TYPE(u64) != KCACHE_LEAF_PAGES);
	BUILD_BUG_ON(KCACHE_RUN_ORDER != 2);

	leaf_cache = KMEM_CACHE(kcache_leaf, 0);
	return leaf_cache ? 0 : -ENOMEM;
}

void kcache_space_module_exit(void)
{
	kmem_cache_destroy(leaf_cache);
}

/* The numbers at which 2^@order vacant ones begin. */
static u64 leaf_vacancies(const struct kcache_leaf *leaf, unsigned int order)
{
	u64 vacant = ~(leaf->used | leaf->mapped | leaf->unmapping);

	if (!order)
		return vacant;
	vacant &= vacant >> 1;
	return vacant & (vacant >> 2) & RUN_STARTS;
}

static u64 run_bits(u32 number, unsigned int order)
{
	return (BIT_ULL(BIT(order)) - 1) << number % KCACHE_LEAF_PAGES;
}

/* Put a leaf on the lists that its bitmaps call for. */
static void leaf_file(struct kcache_space *space, struct kcache_leaf *leaf)
{
	lockdep_assert_held(&space->lock);

	if (leaf_vacancies(leaf, KCACHE_RUN_ORDER))
		list_move(&leaf->vacant, &space->with_runs);
	else if (leaf_vacancies(leaf, 0))
		list_move(&leaf->vacant, &space->with_singles);
	else
		list_del_init(&leaf->vacant);
	if (leaf->mapped & ~leaf->used && list_empty(&leaf->stale))
		list_add_tail(&leaf->stale, &space->stale);
}

static void leaf_free(struct kcache *cache, struct kcache_space *space, struct kcache_leaf *leaf)
{
	space->leaves[leaf->index] = NULL;
	space->first_gap = min(space->first_gap, leaf->index);
	list_del(&leaf->vacant);
	list_del(&leaf->stale);
	/* The first leaf is charged with the cache itself. */
	if (leaf->index)
		kcache_uncharge_overhead(cache, sizeof(*leaf));
	kmem_cache_free(leaf_cache, leaf);
}

static bool leaf_is_needless(struct kcache_space *space, const struct kcache_leaf *leaf)
{
	return leaf->index && !(leaf->used | leaf->mapped | leaf->unmapping) &&
	       !list_is_singular(&space->with_runs);
}

/*
 * An empty leaf stays while it is the only one with a run to give, as a new one is.
 * Others join the list at its head, so such a leaf is the last.
 */
static void leaf_file_or_free(struct kcache *cache, struct kcache_space *space,
			      struct kcache_leaf *leaf)
{
	leaf_file(space, leaf);
	if (!leaf_is_needless(space, leaf) && !list_empty(&space->with_runs))
		leaf = list_last_entry(&space->with_runs, struct kcache_leaf, vacant);
	if (leaf_is_needless(space, leaf))
		leaf_free(cache, space, leaf);
}

/* Put @leaf into the first gap. */
static void leaf_install(struct kcache_space *space, struct kcache_leaf *leaf)
{
	lockdep_assert_held(&space->lock);

	INIT_LIST_HEAD(&leaf->vacant);
	INIT_LIST_HEAD(&leaf->stale);
	leaf->index = space->first_gap;
	leaf->mapped = space->gap_mapped ? U64_MAX : 0;
	space->leaves[leaf->index] = leaf;
	while (space->first_gap < space->capacity && space->leaves[space->first_gap])
		space->first_gap++;
	leaf_file(space, leaf);
}

int kcache_space_init(struct kcache_space *space)
{
	struct kcache_leaf *leaf = kmem_cache_zalloc(leaf_cache, KCACHE_GFP);

	spin_lock_init(&space->lock);
	INIT_LIST_HEAD(&space->with_runs);
	INIT_LIST_HEAD(&space->with_singles);
	INIT_LIST_HEAD(&space->stale);
	if (!leaf)
		return -ENOMEM;
	space->leaves = space->first_leaves + 1;
	space->capacity = ARRAY_SIZE(space->first_leaves) - 1;
	spin_lock(&space->lock);
	leaf_install(space, leaf);
	spin_unlock(&space->lock);
	return 0;
}

/* The size of an array of @capacity leaves, which is a power of two. */
static size_t array_bytes(size_t capacity)
{
	return (capacity + 1) * sizeof(struct kcache_leaf *);
}

/* Nobody maps the space any more. It may have been zeroed and never initialised. */
void kcache_space_exit(struct kcache *cache, struct kcache_space *space)
{
	u32 index;

	for (index = 0; index < space->capacity; index++)
		if (space->leaves[index])
			leaf_free(cache, space, space->leaves[index]);
	while (space->capacity >= ARRAY_SIZE(space->first_leaves)) {
		struct kcache_leaf **array = space->leaves - 1;

		space->leaves = (struct kcache_leaf **)array[0];
		kvfree(array);
		kcache_uncharge_overhead(cache, array_bytes(space->capacity));
		space->capacity /= 2;
	}
}

/* Whether kcache_space_add() would succeed, if nobody else comes first. */
bool kcache_space_has_vacancy(struct kcache_space *space, unsigned int order)
{
	return !list_empty(&space->with_runs) || (!order && !list_empty(&space->with_singles));
}

/* Whether kcache_space_unmap_stale() would make numbers vacant. */
bool kcache_space_has_stale(struct kcache_space *space)
{
	return !list_empty(&space->stale);
}

static size_t next_growth(struct kcache_space *space)
{
	if (space->first_gap < space->capacity)
		return sizeof(struct kcache_leaf);
	return array_bytes(2 * space->capacity + 1);
}

/* The overhead to charge for kcache_space_grow(): that of a leaf, or of an array with room for one. */
size_t kcache_space_growth(struct kcache_space *space)
{
	size_t bytes;

	spin_lock(&space->lock);
	bytes = next_growth(space);
	spin_unlock(&space->lock);
	return bytes;
}

static void array_install(struct kcache_space *space, struct kcache_leaf **array)
{
	array[0] = (struct kcache_leaf *)space->leaves;
	memcpy(array + 1, space->leaves, space->capacity * sizeof(*array));
	space->capacity = 2 * space->capacity + 1;
	/* Pairs with the address dependency in kcache_space_at(). */
	smp_store_release(&space->leaves, array + 1);
}

/* Take the step for which @charged bytes have been charged, or give them back if it is not due. */
int kcache_space_grow(struct kcache *cache, struct kcache_space *space, size_t charged)
{
	bool is_leaf = charged == sizeof(struct kcache_leaf), due = false;
	void *memory = NULL;

	if (is_leaf)
		memory = kmem_cache_zalloc(leaf_cache, KCACHE_GFP);
	else if (charged <= LEAVES_MAX * sizeof(struct kcache_leaf *))
		memory = kvzalloc(charged, KCACHE_GFP);

	spin_lock(&space->lock);
	due = memory && charged == next_growth(space) && list_empty(&space->with_runs);
	if (due && is_leaf)
		leaf_install(space, memory);
	else if (due)
		array_install(space, memory);
	spin_unlock(&space->lock);
	if (due)
		return 0;

	kcache_uncharge_overhead(cache, charged);
	if (!memory)
		return -ENOMEM;
	if (is_leaf)
		kmem_cache_free(leaf_cache, memory);
	else
		kvfree(memory);
	return 0;
}

/* Number the 2^@order @pages. Returns the first number, or -EAGAIN if the space must grow. */
int kcache_space_add(struct kcache_space *space, void *pages, unsigned int order)
{
	struct kcache_leaf *leaf = NULL;
	unsigned int listed_for = order;
	int number = -EAGAIN, first, i;

	spin_lock(&space->lock);
	if (!order)
		leaf = list_first_entry_or_null(&space->with_singles, struct kcache_leaf, vacant);
	if (!leaf) {
		leaf = list_first_entry_or_null(&space->with_runs, struct kcache_leaf, vacant);
		listed_for = KCACHE_RUN_ORDER;
	}
	if (leaf) {
		first = __ffs64(leaf_vacancies(leaf, order));
		for (i = 0; i < BIT(order); i++)
			leaf->pages[first + i] = pages + i * PAGE_SIZE;
		leaf->used |= run_bits(first, order);
		if (!leaf_vacancies(leaf, listed_for))
			leaf_file(space, leaf);
		number = leaf->index * KCACHE_LEAF_PAGES + first;
	}
	spin_unlock(&space->lock);
	return number;
}

/*
 * Make holes of 2^@order numbers. Returns false if their pages may be freed at once, and
 * true if that must wait for a call of kcache_space_unmap_stale() that begins after this.
 */
bool kcache_space_remove(struct kcache *cache, struct kcache_space *space, u32 number,
			 unsigned int order)
{
	u64 bits = run_bits(number, order);
	struct kcache_leaf *leaf;
	bool mapped;

	spin_lock(&space->lock);
	leaf = space->leaves[number / KCACHE_LEAF_PAGES];
	memset(&leaf->pages[number % KCACHE_LEAF_PAGES], 0, sizeof(void *) << order);
	leaf->used &= ~bits;
	mapped = (leaf->mapped | leaf->unmapping) & bits;
	leaf_file_or_free(cache, space, leaf);
	spin_unlock(&space->lock);
	return mapped;
}

/* Have faults find a hole at @number, which stays taken: no other page will appear there. */
void kcache_space_hide(struct kcache_space *space, u32 number)
{
	spin_lock(&space->lock);
	space->leaves[number / KCACHE_LEAF_PAGES]->pages[number % KCACHE_LEAF_PAGES] = NULL;
	spin_unlock(&space->lock);
}

/**
 * kcache_space_show - Let a fault map the pages of one leaf
 * @space: The space.
 * @number: The page that the fault is for. The fault maps something there even if it is a hole.
 * @pages: Gets the address of each page of that number's leaf, and NULL for each hole.
 *
 * The caller holds the lock of the page table, until it has filled that in.
 *
 * Return: Whether @number is a hole, which kcache_space_unmap_stale() should visit some time.
 */
bool kcache_space_show(struct kcache_space *space, unsigned long number,
		       void *pages[KCACHE_LEAF_PAGES])
{
	unsigned long index = number / KCACHE_LEAF_PAGES;
	struct kcache_leaf *leaf;

	spin_lock(&space->lock);
	leaf = index < space->capacity ? space->leaves[index] : NULL;
	if (leaf) {
		memcpy(pages, leaf->pages, sizeof(leaf->pages));
		leaf->mapped |= leaf->used | run_bits(number, 0);
		leaf->unmaps = 0;
		leaf_file(space, leaf);
	} else {
		memset(pages, 0, sizeof(leaf->pages));
		space->gap_mapped = true;
	}
	spin_unlock(&space->lock);
	return leaf && !pages[number % KCACHE_LEAF_PAGES];
}

/* Choose what to unmap of a stale leaf. A fault from now on sets its bits in @mapped again. */
static u64 leaf_begin_unmap(struct kcache_leaf *leaf)
{
	u64 bits = leaf->mapped & ~leaf->used;

	leaf->unmaps += hweight64(bits & ~(bits << 1));
	if (leaf->unmaps > UNMAPS_BEFORE_WHOLE)
		bits = U64_MAX;
	leaf->mapped &= ~bits;
	leaf->unmapping = bits;
	return bits;
}

static void unmap_runs(struct address_space *mapping, loff_t start, unsigned long bits)
{
	unsigned int first, end;

	for_each_set_bitrange(first, end, &bits, KCACHE_LEAF_PAGES)
		unmap_mapping_range(mapping, start + first * PAGE_SIZE, (end - first) * PAGE_SIZE, 1);
}

/* Unmap what is stale now from @mapping, in which the space begins at @start. One caller at a time. */
void kcache_space_unmap_stale(struct kcache *cache, struct kcache_space *space,
			      struct address_space *mapping, loff_t start)
{
	LIST_HEAD(stale);

	might_sleep();

	spin_lock(&space->lock);
	list_splice_init(&space->stale, &stale);
	while (!list_empty(&stale)) {
		struct kcache_leaf *leaf = list_first_entry(&stale, struct kcache_leaf, stale);
		u64 bits = leaf_begin_unmap(leaf);

		list_del_init(&leaf->stale);
		leaf_file(space, leaf);
		spin_unlock(&space->lock);

		kcache_debug_yield();
		unmap_runs(mapping, start + (loff_t)leaf->index * KCACHE_LEAF_PAGES * PAGE_SIZE, bits);
		cond_resched();

		spin_lock(&space->lock);
		leaf->unmapping = 0;
		leaf_file_or_free(cache, space, leaf);
	}
	spin_unlock(&space->lock);
}

/* The last mapping of the space has gone. */
void kcache_space_unmapped(struct kcache_space *space)
{
	spin_lock(&space->lock);
	space->gap_mapped = false;
	spin_unlock(&space->lock);
}
