// SPDX-License-Identifier: GPL-2.0
/*
 * Allocating within the limit: charge first, reclaim until the charge succeeds, and
 * only then ask the kernel for the memory.
 */

#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "alloc.h"
#include "mem/host.h"

/**
 * struct shortfall - A charge that has failed, and is being reclaimed for
 * @ctx: Who allocates.
 * @bytes: The size of the charge.
 * @object_will_do: The charge is for a slab, and a free object of its class is as good.
 * @extent_len: If not 0, the charge is for an extent of so many bytes, and a victim's is as good.
 * @extent: The extent that a victim has left.
 * @reserving: Frees gather in the account's reserve for this charge.
 * @charged: The charge has been made.
 */
struct shortfall {
	struct kcache_alloc_ctx *ctx;
	long bytes;
	bool object_will_do;
	size_t extent_len;
	struct kcache_blob *extent;
	bool reserving;
	bool charged;
};

/* Otherwise it is the limit of all caches or the host that lacks the memory. */
static bool is_at_own_limit(const struct shortfall *lack)
{
	const struct kcache *cache = lack->ctx->cache;
	size_t limit = lack->ctx->for_feed ? kcache_limit(cache) : kcache_write_limit(cache);

	return kcache_used(cache) + lack->bytes > limit;
}

/* Whether smaller writers would keep taking what is freed before it is enough. */
static bool could_be_starved(const struct shortfall *lack)
{
	return lack->bytes > PAGE_SIZE && !lack->object_will_do && is_at_own_limit(lack);
}

/* On a short host, a writer may still take as much as has been given back for it. */
static bool try_charge(struct shortfall *lack)
{
	struct kcache_alloc_ctx *ctx = lack->ctx;

	lack->charged = kcache_recharge(ctx->cache, lack->bytes, ctx->for_feed, ctx->total_before);
	if (!lack->charged)
		lack->charged = kcache_charge(ctx->cache, lack->bytes, ctx->for_feed);
	return lack->charged;
}

/* Take the memory if it is to be had now: as a charge, as a free object, or from the reserve. */
static bool try_take_memory(struct shortfall *lack)
{
	struct kcache_alloc_ctx *ctx = lack->ctx;
	struct kcache *cache = ctx->cache;
	bool over;

	if (lack->object_will_do && ctx->object)
		return true;
	if (try_charge(lack))
		return true;

	/* Over a lowered limit nothing more is admitted, unless eviction will make up for it. */
	over = kcache_over_limit(cache);
	if (unlikely(over) && !ctx->use_reserve && !kcache_can_evict(cache))
		return false;
	if (lack->object_will_do) {
		ctx->object = kcache_object_alloc_any(cache, ctx->class, true);
		if (ctx->object)
			return true;
	}

	if (!lack->reserving && !ctx->no_evict && (over || could_be_starved(lack)) &&
	    kcache_can_evict(cache)) {
		kcache_reserve_want(cache, lack->bytes);
		lack->reserving = true;
	}
	if (lack->reserving)
		lack->charged = kcache_reserve_take(cache, lack->bytes, KCACHE_RESERVE);
	return lack->charged;
}

/* Whether @bytes would fit under @limit if every key were evicted. One segment always stays. */
static bool could_ever_fit(const struct kcache *cache, size_t bytes, size_t limit)
{
	return kcache_overhead(&cache->account) + kcache_segment_footprint() + bytes <= limit;
}

/* Take a step that may cost a key: in the writer's cache, or in the one that has to give way. */
static bool reclaim_at_a_cost(struct shortfall *lack)
{
	const unsigned long last_steps = KCACHE_RECLAIM_ALL & ~KCACHE_RECLAIM_CHEAP &
					 ~BIT(KCACHE_RECLAIM_LIVE);
	struct kcache_alloc_ctx *ctx = lack->ctx;
	size_t limit = min(kcache_write_limit(ctx->cache), kcache_account_total_limit());
	bool progress;

	if (!could_ever_fit(ctx->cache, lack->bytes, limit))
		progress = false;
	else if (is_at_own_limit(lack))
		progress = kcache_reclaim(ctx, BIT(KCACHE_RECLAIM_LIVE));
	else
		progress = kcache_share_for_writer(ctx, lack->bytes);
	return progress || kcache_reclaim(ctx, last_steps);
}

/* Whether the key that has just been evicted has left what is lacking, so that nothing is charged. */
static bool inherit_from_victim(struct shortfall *lack)
{
	if (lack->object_will_do)
		return lack->ctx->object;
	if (lack->extent_len)
		lack->extent = kcache_blob_take_idle(lack->ctx->cache, get_order(lack->bytes),
						     lack->extent_len);
	return lack->extent;
}

static int reclaim_until_taken(struct shortfall *lack)
{
	struct kcache_alloc_ctx *ctx = lack->ctx;
	struct kcache *cache = ctx->cache;
	bool exhausted = false;
	unsigned int moves = 0;

	for (;; cond_resched()) {
		bool progress = kcache_reclaim(ctx, KCACHE_RECLAIM_CHEAP);

		/* Even without progress, since what was on its way may just have arrived. */
		if (try_take_memory(lack))
			return 0;
		if (fatal_signal_pending(current))
			return -EINTR;
		if (kcache_is(cache, KCACHE_STATE_DEAD))
			return -ENODEV;

		kcache_large_write_progress(ctx);
		if (!progress)
			progress = reclaim_at_a_cost(lack);
		if (inherit_from_victim(lack))
			return 0;
		/* A swap may have hidden a table from this round. */
		if (!progress && exhausted && !read_seqcount_retry(&cache->dbs.moves, moves))
			return -ENOSPC;
		exhausted = !progress;
		if (exhausted)
			moves = read_seqcount_begin(&cache->dbs.moves);
	}
}

/* What a rename has to leave in the reserve, for the subscribers that are yet to come. */
static long reserve_to_leave(const struct kcache_alloc_ctx *ctx)
{
	long subscribers = READ_ONCE(ctx->cache->feed.nr_subscribers);
	long missing = KCACHE_RESERVED_SUBSCRIBERS - subscribers;

	return ctx->for_feed ? 0 : max(missing, 0L) * KCACHE_SUBSCRIBER_RESERVE;
}

static int cover_shortfall(struct shortfall *lack)
{
	struct kcache_alloc_ctx *ctx = lack->ctx;
	struct kcache *cache = ctx->cache;
	int err;

	ctx->vain_sweeps = 0;
	kcache_alloc_note_total(ctx);
	err = reclaim_until_taken(lack);
	if (lack->reserving)
		kcache_reserve_want(cache, -lack->bytes);
	if (err != -ENOSPC)
		return err;

	/* What had gathered in the reserve may be enough together with what was free. */
	if (!try_charge(lack) && ctx->use_reserve)
		lack->charged = kcache_reserve_take(cache, lack->bytes, reserve_to_leave(ctx));
	if (lack->charged)
		return 0;
	if (is_at_own_limit(lack) || kcache_account_total_room() < lack->bytes)
		return -ENOSPC;
	/* Not the host by elimination: the limit that bound may have just been raised. */
	return kcache_host_can_spare(lack->bytes) ? -ENOSPC : -ENOMEM;
}

static int alloc_charge(struct kcache_alloc_ctx *ctx, size_t bytes)
{
	struct shortfall lack = { .ctx = ctx, .bytes = bytes };

	might_sleep();

	if (kcache_charge(ctx->cache, bytes, ctx->for_feed))
		return 0;
	return cover_shortfall(&lack);
}

int kcache_alloc_charge_overhead(struct kcache_alloc_ctx *ctx, size_t bytes)
{
	int err = alloc_charge(ctx, bytes);

	if (!err)
		kcache_overhead_add(&ctx->cache->account, bytes);
	return err;
}

/* Zeroed memory that no eviction brings back, for kcache_free_overhead(); or an ERR_PTR(). */
void *kcache_alloc_overhead(struct kcache_alloc_ctx *ctx, size_t size)
{
	int err = kcache_alloc_charge_overhead(ctx, kmalloc_size_roundup(size));
	void *memory;

	if (err)
		return ERR_PTR(err);
	memory = kzalloc(size, KCACHE_GFP);
	if (memory)
		return memory;
	kcache_uncharge_overhead(ctx->cache, kmalloc_size_roundup(size));
	return ERR_PTR(-ENOMEM);
}

struct kcache_vector *kcache_alloc_vector(struct kcache_alloc_ctx *ctx, unsigned int nr_pages)
{
	int err = kcache_alloc_charge_overhead(ctx, kcache_vector_footprint(nr_pages));
	struct kcache_vector *vector;

	if (err)
		return ERR_PTR(err);
	vector = kcache_vector_new(ctx->cache, nr_pages);
	if (vector)
		return vector;
	kcache_uncharge_overhead(ctx->cache, kcache_vector_footprint(nr_pages));
	return ERR_PTR(-ENOMEM);
}

/* Make sure that @space has 2^@order numbers to give, unless another takes them first. */
static int alloc_numbers(struct kcache_alloc_ctx *ctx, struct kcache_space *space,
			 unsigned int order)
{
	while (!kcache_space_has_vacancy(space, order)) {
		size_t bytes;
		int err;

		if (fatal_signal_pending(current))
			return -EINTR;
		if (kcache_space_has_stale(space) && kcache_unmap_and_wait(ctx->cache) &&
		    kcache_space_has_vacancy(space, order))
			break;
		bytes = kcache_space_growth(space);
		err = kcache_alloc_charge_overhead(ctx, bytes);
		if (!err)
			err = kcache_space_grow(ctx->cache, space, bytes);
		if (err)
			return err;
	}
	return 0;
}

/* The first object of a new slab that has been charged for, or an ERR_PTR(). */
static void *alloc_charged_slab(struct kcache_alloc_ctx *ctx, unsigned int class)
{
	const struct kcache_class *size = &kcache_classes[class];
	void *object;

	do {
		int err = alloc_numbers(ctx, &ctx->cache->spaces[size->area], size->order);

		if (err)
			return ERR_PTR(err);
		object = kcache_object_alloc_slab(ctx->cache, class);
	} while (object == ERR_PTR(-EAGAIN));
	return object;
}

/* Get an object of @class into @ctx->object. */
int kcache_alloc_object(struct kcache_alloc_ctx *ctx, unsigned int class)
{
	struct shortfall lack = {
		.ctx = ctx, .bytes = kcache_slab_size(class), .object_will_do = true,
	};
	void *object;

	might_sleep();

	kcache_alloc_put_object(ctx);
	ctx->class = class;
	if (!kcache_charge(ctx->cache, lack.bytes, ctx->for_feed)) {
		int err = cover_shortfall(&lack);

		if (!lack.charged)
			return err;
	}

	/* Reclaim for the slab's numbers must not hand over a second object. */
	ctx->class = KCACHE_NO_CLASS;
	object = alloc_charged_slab(ctx, class);
	if (IS_ERR(object)) {
		kcache_uncharge(ctx->cache, lack.bytes);
		return PTR_ERR(object);
	}
	ctx->class = class;
	ctx->object = object;
	return 0;
}

/* A zeroed object of one of the classes for a table's own parts, or an ERR_PTR(). */
void *kcache_alloc_part(struct kcache_alloc_ctx *ctx, unsigned int class)
{
	void *part = kcache_object_alloc_any(ctx->cache, class, true);
	int err;

	if (part)
		return part;
	err = kcache_alloc_object(ctx, class);
	part = ctx->object;
	ctx->object = NULL;
	ctx->class = KCACHE_NO_CLASS;
	return err ? ERR_PTR(err) : part;
}

/* Whether the cache, whose writers have @limit, may not grow by @bytes. */
static __always_inline bool is_full_for(const struct kcache *cache, size_t bytes, size_t limit)
{
	return kcache_used(cache) + bytes > limit || kcache_holds_size(cache);
}

/* Whether the writer can evict without unlocking @cursor, and has nothing cheaper to do. */
static __always_inline bool may_evict_locked(struct kcache_alloc_ctx *ctx,
					     struct kcache_cursor *cursor)
{
	struct kcache *cache = ctx->cache;

	return !ctx->use_reserve && !ctx->no_evict && !ctx->object &&
	       READ_ONCE(cache->dbs.present) == BIT(cursor->db) &&
	       !kcache_reclaim_has_cheap_step(cache, READ_ONCE(cursor->table->ttl_index.earliest));
}

/*
 * A full cache needs an object on every insert, and nearly always has nothing cheaper
 * to reclaim than a live key. Then the writer evicts without unlocking @cursor. So it does
 * while the cache is shrinking, where filling the gaps would keep any slab from emptying.
 * Returns NULL whenever kcache_alloc_object() has more to try.
 */
struct kcache_entry *kcache_alloc_object_locked(struct kcache_alloc_ctx *ctx,
						struct kcache_cursor *cursor, unsigned int class)
{
	struct kcache *cache = ctx->cache;
	size_t bytes = kcache_slab_size(class), limit = kcache_write_limit(cache);
	bool shrinking = kcache_is_shrinking(cache);
	struct kcache_entry *object = NULL;

	if (!shrinking && !is_full_for(cache, bytes, limit))
		return NULL;
	if (!shrinking && READ_ONCE(cache->slabs.nr_arenas) > 1) {
		object = kcache_object_alloc_any(cache, class, true);
		if (object)
			return object;
	}
	/* Full once more, since what was on its way may just have arrived. */
	if (could_ever_fit(cache, bytes, limit) && may_evict_locked(ctx, cursor) &&
	    (shrinking || is_full_for(cache, bytes, limit))) {
		kcache_alloc_protect(ctx, cursor->entry);
		ctx->class = class;
		kcache_evict_locked(ctx, cursor);
		swap(object, ctx->object);
		ctx->class = KCACHE_NO_CLASS;
	}
	if (!object && shrinking)
		object = kcache_object_alloc(cache, class);
	return object;
}

static int alloc_blob_number(struct kcache_alloc_ctx *ctx, struct kcache_blob *blob)
{
	struct kcache_space *space = &ctx->cache->spaces[KCACHE_SPACE_BLOBS];

	while (blob->number == KCACHE_NO_NUMBER) {
		int err = alloc_numbers(ctx, space, 0), number;

		if (err)
			return err;
		number = kcache_space_add(space, blob, 0);
		if (number >= 0)
			blob->number = number;
	}
	return 0;
}

/* An extent for as many of @len bytes as it holds, from a dead blob if one has it; or an ERR_PTR(). */
static struct kcache_blob *get_extent(struct kcache_alloc_ctx *ctx, size_t len)
{
	unsigned int order = kcache_blob_order(len);
	struct shortfall lack = { .ctx = ctx, .bytes = PAGE_SIZE << order, .extent_len = len };
	struct kcache_blob *extent = kcache_blob_take_idle(ctx->cache, order, len);

	if (!extent)
		extent = kcache_lazyfree_reuse(ctx->cache, order, len);
	if (extent)
		return extent;
	if (!kcache_charge(ctx->cache, lack.bytes, false)) {
		int err = cover_shortfall(&lack);

		if (!lack.charged)
			return err ? ERR_PTR(err) : lack.extent;
	}
	return kcache_blob_alloc(ctx->cache, order, len) ?: ERR_PTR(-ENOMEM);
}

/* Add an extent for as many of @len bytes as it holds to *@blob, which may be NULL. */
int kcache_alloc_extent(struct kcache_alloc_ctx *ctx, struct kcache_blob **blob, size_t len)
{
	struct kcache_blob *extent;
	int err;

	might_sleep();

	extent = get_extent(ctx, len);
	if (IS_ERR(extent))
		return PTR_ERR(extent);
	err = *blob ? 0 : alloc_blob_number(ctx, extent);
	if (err)
		kcache_blob_put(ctx->cache, extent);
	else
		*blob = kcache_blob_join(ctx->cache, *blob, extent);
	return err;
}

static struct kcache_segment *alloc_segment(struct kcache_alloc_ctx *ctx)
{
	struct kcache_segment_page *page = kcache_alloc_part(ctx, KCACHE_CLASS_SEGMENT);
	struct kcache *cache = ctx->cache;
	struct kcache_segment *seg;
	u32 *ranks;
	int err;

	if (IS_ERR(page))
		return ERR_CAST(page);
	ranks = kcache_alloc_part(ctx, KCACHE_CLASS_TALLY);
	err = PTR_ERR_OR_ZERO(ranks);
	if (err)
		goto free_page;
	err = alloc_charge(ctx, kcache_segment_record_size());
	if (err)
		goto free_ranks;
	seg = kcache_segment_new(page, ranks);
	if (seg)
		return seg;

	kcache_uncharge(cache, kcache_segment_record_size());
	err = -ENOMEM;
free_ranks:
	kcache_object_free(cache, ranks, KCACHE_CLASS_TALLY);
free_page:
	kcache_object_free(cache, page, KCACHE_CLASS_SEGMENT);
	return ERR_PTR(err);
}

static struct kcache_node *alloc_node(struct kcache_alloc_ctx *ctx)
{
	struct kcache_node_page *page = kcache_alloc_part(ctx, KCACHE_CLASS_NODE);
	struct kcache_node *node;
	int err;

	if (IS_ERR(page))
		return ERR_CAST(page);
	err = kcache_alloc_charge_overhead(ctx, sizeof(*node));
	if (!err) {
		node = kcache_node_new(page);
		if (node)
			return node;
		kcache_uncharge_overhead(ctx->cache, sizeof(*node));
		err = -ENOMEM;
	}
	kcache_object_free(ctx->cache, page, KCACHE_CLASS_NODE);
	return ERR_PTR(err);
}

/* An empty table that no database has, or an ERR_PTR(). kcache_lazyfree_table() frees it. */
struct kcache_table *kcache_alloc_spare_table(struct kcache_alloc_ctx *ctx)
{
	struct kcache_segment *seg = alloc_segment(ctx);
	struct kcache *cache = ctx->cache;
	struct kcache_table *table;
	int err;

	if (IS_ERR(seg))
		return ERR_CAST(seg);
	err = kcache_alloc_charge_overhead(ctx, kcache_table_footprint());
	if (!err) {
		table = kcache_table_new(seg);
		if (table) {
			table->open_db = KCACHE_NO_DB;
			return table;
		}
		kcache_uncharge_overhead(cache, kcache_table_footprint());
		err = -ENOMEM;
	}
	kcache_segment_free(cache, seg);
	return ERR_PTR(err);
}

/* Give @db a table, unless another writer does first. */
int kcache_alloc_table(struct kcache_alloc_ctx *ctx, unsigned int db)
{
	struct kcache_table *table = kcache_alloc_spare_table(ctx);
	struct kcache *cache = ctx->cache;
	bool attached;

	if (IS_ERR(table))
		return PTR_ERR(table);
	table->open_db = db;
	/* A transaction relies on a database without a table to stay empty while it commits. */
	spin_lock(&cache->commits.lock);
	spin_lock(&cache->lock);
	attached = kcache_table_attach(cache, db, table);
	spin_unlock(&cache->lock);
	spin_unlock(&cache->commits.lock);
	if (!attached)
		kcache_lazyfree_table(cache, table);
	return 0;
}

/* Split the segment where @key belongs, in @spare if that is given, unless that has changed. */
int kcache_alloc_split(struct kcache_alloc_ctx *ctx, const struct kcache_key *key,
		       struct kcache_table *spare, bool needs_node)
{
	struct kcache_segment *upper = alloc_segment(ctx);
	struct kcache *cache = ctx->cache;
	struct kcache_node *node = NULL;
	struct kcache_cursor cursor;
	bool split;

	if (IS_ERR(upper))
		return PTR_ERR(upper);
	if (needs_node)
		node = alloc_node(ctx);
	if (IS_ERR(node)) {
		kcache_segment_free(cache, upper);
		return PTR_ERR(node);
	}

	kcache_cursor_lock_key(&cursor, cache, key, spare);
	/* Reclaim may have evicted a few of its keys, which is no reason to waste the page. */
	split = cursor.seg && kcache_segment_load(cursor.seg) > KCACHE_MERGE_COUNT &&
		kcache_segment_can_split(cursor.seg) &&
		kcache_split_needs_node(cursor.seg) == needs_node;
	if (split)
		kcache_table_split(cache, cursor.table, cursor.seg, upper, node);
	kcache_cursor_unlock(&cursor);
	if (split)
		return 0;

	if (node)
		kcache_node_free(cache, node);
	kcache_segment_free(cache, upper);
	return 0;
}
