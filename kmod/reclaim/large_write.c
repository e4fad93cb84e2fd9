// SPDX-License-Identifier: GPL-2.0
/*
 * Admitting a large value. Its pages are charged one after another, so without a
 * look ahead it could evict everything and still be refused: because it was too
 * large all along, or because other large values were being written beside it.
 *
 * The invariant: a write may evict only if its worst case fits, together with the
 * worst cases of the other admitted writes and of all that eviction cannot free.
 * A write whose best case does not fit is refused at once. One that lies between
 * is tried with dead keys and slack alone.
 *
 * So writes that do not fit side by side take turns, also in different caches. But only
 * a writer that runs is waited for. One that stands still may be throttled, or stuck in a
 * page fault. It loses its turn and the pages that it has filled, and later starts again.
 */

#include <linux/sched/signal.h>
#include <linux/wait.h>

#include "alloc.h"
#include "mem/host.h"

/* Writes below this part of the limit are too small to get in each other's way. */
#define ADMISSION_SHARE	1024
/* How long a writer may stand still. This doubles for a waiter each time that it loses a turn. */
#define PATIENCE_MIN	NSEC_PER_MSEC
/* The same for a writer that cannot start again, or that is starving. */
#define PATIENCE_MAX	(500 * NSEC_PER_MSEC)
/* A write that has been at it for this long is starving, and no longer waits for a turn. */
#define STARVING	(10 * HZ)

static LIST_HEAD(turns);
static DEFINE_SPINLOCK(turns_lock);
static DECLARE_WAIT_QUEUE_HEAD(turn_ended);

/* An amount of memory that depends on how things fall into slabs and extents. */
struct estimate {
	size_t best;
	size_t worst;
};

/* The most that a cache can hold by each limit, if the other caches give what they may. */
struct ceilings {
	long own;
	long all_caches;
	long host;
};

static size_t biggest_slab(void)
{
	return kcache_slab_size(kcache_nr_classes - 1);
}

static size_t count_segments(struct kcache *cache)
{
	struct kcache_table *table;
	size_t segments = 0;
	unsigned long dbs;
	unsigned int db;

	rcu_read_lock();
	kcache_for_each_table(table, db, dbs, cache)
		segments += atomic_read(&table->nr_segments);
	rcu_read_unlock();
	return segments;
}

/* What holds @keys keys: at best full segments, and at worst all of today's, one for each key. */
static struct estimate estimate_segments(struct kcache *cache, size_t keys)
{
	size_t own = kcache_slab_size(KCACHE_CLASS_SEGMENT) + kcache_segment_record_size();
	size_t rank_slabs = kcache_class_usage(cache, KCACHE_CLASS_TALLY).slabs;
	size_t segments = min(count_segments(cache), keys);

	return (struct estimate){
		.best = keys * ((own + kcache_classes[KCACHE_CLASS_TALLY].footprint) / KCACHE_SLOTS),
		.worst = segments * own + min(segments, rank_slabs) * kcache_slab_size(KCACHE_CLASS_TALLY),
	};
}

/* The keys that the policy may not evict, if it does not take all. */
static void add_kept_keys(struct kcache *cache, struct estimate *pinned)
{
	struct kcache_totals totals = kcache_totals(cache);
	long keys = totals.keys - totals.timed_keys, bytes = totals.bytes - totals.timed_bytes;
	bool disposes = kcache_victims(cache) == KCACHE_SUBSET_DISPOSABLE;
	unsigned int class;

	/* At best those with a TTL are all dead, and none of them is disposable too. */
	if (disposes) {
		keys -= totals.disposable_keys;
		bytes -= totals.disposable_bytes;
	}
	if (keys > 0 && bytes > 0)
		pinned->best = max_t(size_t, pinned->best, bytes + estimate_segments(cache, keys).best);

	if (disposes) {
		keys += totals.timed_keys;
		bytes += totals.timed_bytes;
	}
	if (keys <= 0 || bytes <= 0)
		return;
	/* A footprint is rounded down by under a byte. */
	pinned->worst += bytes + keys + estimate_segments(cache, keys).worst;
	/* Each class that is in use may be left with one slab that is nearly empty. */
	for (class = kcache_nr_classes; keys && class--;) {
		if (kcache_class_usage(cache, class).slabs) {
			pinned->worst += kcache_slab_size(class);
			keys--;
		}
	}
}

/* The memory that stays in use whatever is evicted, if an entry of @protected bytes is not. */
static struct estimate estimate_pinned(struct kcache *cache, size_t protected)
{
	struct estimate pinned = { protected, protected };
	size_t overhead = kcache_overhead(&cache->account);
	/* Each database keeps a segment, and the key's own may have no table yet. */
	size_t segments = hweight_long(READ_ONCE(cache->dbs.present)) + 1;

	if (protected)
		pinned.worst += biggest_slab();
	if (kcache_victims(cache) != KCACHE_SUBSET_ALL)
		add_kept_keys(cache, &pinned);
	pinned.best += overhead + kcache_segment_footprint();
	pinned.worst += overhead + segments * kcache_segment_footprint() + kcache_table_footprint();
	return pinned;
}

/* In single pages, with an entry in the biggest slab. */
static size_t value_at_worst(size_t len)
{
	return (len / KCACHE_INLINE_MAX + 1) * SZ_4K + PAGE_SIZE + biggest_slab();
}

/* At best it lies in large extents, with an entry in a slab of one page. */
static struct estimate estimate_value(size_t len)
{
	return (struct estimate){ kcache_blob_footprint(len) + PAGE_SIZE, value_at_worst(len) };
}

static struct ceilings find_ceilings(struct kcache *cache)
{
	long used = kcache_used(cache), others;
	struct ceilings ceilings = {
		.own = kcache_write_limit(cache),
		.all_caches = used + kcache_account_total_room(),
		.host = used + max(kcache_host_spare(), 0L),
	};

	if (min(ceilings.all_caches, ceilings.host) < ceilings.own) {
		others = kcache_others_reclaimable(cache, true);
		ceilings.all_caches += others;
		ceilings.host += others;
	}
	return ceilings;
}

static long lowest_ceiling(struct ceilings ceilings)
{
	return min3(ceilings.own, ceilings.all_caches, ceilings.host);
}

/* Whether @bytes can be charged with nothing reclaimed. */
static bool fits_as_it_is(struct kcache *cache, size_t bytes)
{
	return kcache_used(cache) + bytes <= kcache_write_limit(cache) &&
	       bytes <= kcache_account_total_room() && kcache_host_can_spare(bytes);
}

/* Whether a value of @len bytes fits only in place of the old one that @ctx protects. */
bool kcache_large_write_displaces_old(struct kcache_alloc_ctx *ctx, size_t len)
{
	struct kcache *cache = ctx->cache;
	size_t old = ctx->protected_bytes;
	struct estimate value;
	long ceiling;

	if (!old || fits_as_it_is(cache, value_at_worst(len)) || !kcache_can_evict(cache))
		return false;
	value = estimate_value(len);
	ceiling = lowest_ceiling(find_ceilings(cache));
	if ((long)(estimate_pinned(cache, old).worst + value.worst) <= ceiling)
		return false;
	if ((long)(estimate_pinned(cache, 0).worst + value.worst) <= ceiling)
		return true;
	/* A value that nearly fills the cache has fitted once, and is no larger now. */
	return !fits_as_it_is(cache, value.best) &&
	       fits_as_it_is(cache, value.best - min(old, value.best));
}

/* @revocable says whether the writer can start again, should it lose its pages. */
void kcache_turn_init(struct kcache_turn *turn, bool revocable)
{
	turn->revocable = revocable;
	turn->started = jiffies;
	turn->progress = 0;
	turn->patience = PATIENCE_MIN;
}

static bool is_starving(const struct kcache_turn *turn)
{
	return time_after(jiffies, turn->started + STARVING);
}

static bool has_stalled(struct kcache_turn *turn, ktime_t patience, ktime_t now)
{
	unsigned long progress = READ_ONCE(turn->progress);

	if (progress != turn->progress_seen) {
		turn->progress_seen = progress;
		turn->progress_seen_at = now;
	}
	if (!turn->revocable || is_starving(turn))
		patience = PATIENCE_MAX;
	return now - turn->progress_seen_at >= patience;
}

static void turn_revoke(struct kcache_turn *turn)
{
	list_del_init(&turn->node);
	kcache_blob_put_lazily(turn->cache, turn->loaded);
	turn->loaded = NULL;
}

/*
 * Whether @turn fits beside the admitted writes: those of its cache in @own_space, and
 * all in @shared_space. Where it does not, those that have stalled lose their turn.
 */
static bool turn_fits(struct kcache_turn *turn, long own_space, long shared_space)
{
	struct kcache_turn *other, *next;
	long own = 0, all = 0;
	bool crowded;

	lockdep_assert_held(&turns_lock);

	list_for_each_entry(other, &turns, node) {
		all += other->bytes;
		if (other->cache == turn->cache)
			own += other->bytes;
	}
	crowded = all && all + (long)turn->bytes > shared_space;
	if (!crowded && (!own || own + (long)turn->bytes <= own_space))
		return true;

	list_for_each_entry_safe(other, next, &turns, node)
		if ((crowded || other->cache == turn->cache) &&
		    has_stalled(other, turn->patience, ktime_get()))
			turn_revoke(other);
	return list_empty(&turns);
}

static void turn_begin(struct kcache_turn *turn)
{
	lockdep_assert_held(&turns_lock);

	turn->loaded = NULL;
	turn->progress_seen = turn->progress - 1;
	list_add_tail(&turn->node, &turns);
}

static bool try_take_turn(struct kcache_turn *turn, long own_space, long shared_space)
{
	bool taken;

	spin_lock(&turns_lock);
	taken = turn_fits(turn, own_space, shared_space) || is_starving(turn);
	if (taken)
		turn_begin(turn);
	spin_unlock(&turns_lock);
	return taken;
}

static bool try_take_only_turn(struct kcache_turn *turn)
{
	bool taken;

	spin_lock(&turns_lock);
	taken = list_empty(&turns);
	if (taken)
		turn_begin(turn);
	spin_unlock(&turns_lock);
	return taken;
}

/* Prepare to write a value of @len bytes. kcache_large_write_end() must follow. */
int kcache_large_write_admit(struct kcache_alloc_ctx *ctx, struct kcache_turn *turn, size_t len)
{
	struct kcache *cache = ctx->cache;
	size_t limit = min(kcache_write_limit(cache), kcache_account_total_limit());
	bool takes_turns = value_at_worst(len) >= limit / ADMISSION_SHARE + 2 * biggest_slab();
	struct estimate value, pinned;
	struct ceilings ceilings;
	long own_space, shared_space;

	might_sleep();

	turn->cache = cache;
	turn->bytes = value_at_worst(len);
	/* Most writes need no estimates, which cost a third as much as copying 64 KiB. */
	if (fits_as_it_is(cache, turn->bytes)) {
		if (!takes_turns)
			return 0;
		if (try_take_only_turn(turn)) {
			ctx->turn = turn;
			return 0;
		}
	}
	value = estimate_value(len);
	if (kcache_overhead(&cache->account) + kcache_segment_footprint() + value.best > limit)
		return -EFBIG;

	kcache_alloc_note_total(ctx);
	pinned = estimate_pinned(cache, ctx->protected_bytes);
	ceilings = find_ceilings(cache);
	if ((long)(pinned.best + value.best) > min(ceilings.own, ceilings.all_caches))
		return -ENOSPC;
	if ((long)(pinned.best + value.best) > ceilings.host)
		return -ENOMEM;
	ctx->no_evict = (long)(pinned.worst + value.worst) > lowest_ceiling(ceilings);
	if (!takes_turns)
		return 0;

	own_space = ceilings.own - pinned.worst;
	shared_space = min(ceilings.all_caches, ceilings.host) - pinned.worst;
	/* The wait is in slices, so that a stall or a fatal signal is noticed soon. */
	while (wait_event_hrtimeout(turn_ended, try_take_turn(turn, own_space, shared_space),
				    turn->patience / 2))
		if (fatal_signal_pending(current))
			return -EINTR;
	ctx->turn = turn;
	return 0;
}

static void turn_lost(struct kcache_alloc_ctx *ctx)
{
	ctx->turn->patience = min_t(ktime_t, 2 * ctx->turn->patience, PATIENCE_MAX);
	ctx->turn = NULL;
}

/*
 * Add a filled @extent to the value, which is in *@blob only after kcache_large_write_claim().
 * Returns false if the write has lost its turn and all its extents, and has to start again.
 */
bool kcache_large_write_add(struct kcache_alloc_ctx *ctx, struct kcache_blob **blob,
			    struct kcache_blob *extent)
{
	struct kcache_turn *turn = ctx->turn;
	bool revoked;

	kcache_large_write_progress(ctx);
	if (!turn || !turn->revocable) {
		*blob = kcache_blob_join(ctx->cache, *blob, extent);
		return true;
	}
	spin_lock(&turns_lock);
	revoked = list_empty(&turn->node);
	if (!revoked)
		turn->loaded = kcache_blob_join(ctx->cache, turn->loaded, extent);
	spin_unlock(&turns_lock);
	if (revoked) {
		turn_lost(ctx);
		kcache_blob_put(ctx->cache, extent);
	}
	return !revoked;
}

/* Take the loaded extents into *@blob, out of others' reach. Returns false if they are lost. */
bool kcache_large_write_claim(struct kcache_alloc_ctx *ctx, struct kcache_blob **blob)
{
	struct kcache_turn *turn = ctx->turn;
	bool revoked;

	if (!turn)
		return true;
	spin_lock(&turns_lock);
	revoked = list_empty(&turn->node);
	if (!revoked) {
		swap(*blob, turn->loaded);
		turn->revocable = false;
	}
	spin_unlock(&turns_lock);
	if (revoked)
		turn_lost(ctx);
	return !revoked;
}

/* Undo a claim, because the write has to wait for something else before it can store. */
void kcache_large_write_unclaim(struct kcache_alloc_ctx *ctx, struct kcache_blob **blob)
{
	struct kcache_turn *turn = ctx->turn;

	if (!turn)
		return;
	spin_lock(&turns_lock);
	swap(*blob, turn->loaded);
	turn->revocable = true;
	spin_unlock(&turns_lock);
}

/* Let the next write in. This sleeps only to free extents that have not been claimed. */
void kcache_large_write_end(struct kcache_alloc_ctx *ctx)
{
	struct kcache_turn *turn = ctx->turn;
	struct kcache_blob *loaded = NULL;

	if (!turn)
		return;
	spin_lock(&turns_lock);
	list_del_init(&turn->node);
	swap(loaded, turn->loaded);
	spin_unlock(&turns_lock);
	ctx->turn = NULL;
	kcache_blob_put(ctx->cache, loaded);
	if (wq_has_sleeper(&turn_ended))
		wake_up_all(&turn_ended);
}
