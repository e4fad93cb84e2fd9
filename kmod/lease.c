// SPDX-License-Identifier: GPL-2.0
/*
 * Leases: of all who miss a key together, one computes it and the others wait.
 *
 * A lease is granted under the lock of its key's segment, where every write of
 * the key looks for one to void. So a fill is stored only if nothing has touched
 * the key since the miss.
 *
 * A holder is a descriptor table together with an open file, as for POSIX locks.
 * That is what ->flush() is told on close and on exit, so a worker's death ends
 * its leases though its siblings share the file.
 */

#include <linux/sched/signal.h>

#include "lease.h"
#include "store.h"

/**
 * struct kcache_lease - The right to fill one key. The cache's lock protects it.
 * @node: In the cache's table; unhashed once the lease has ended.
 * @token: What a fill must show.
 * @deadline: After this, the next caller takes over.
 * @client: The holder's file. Only compared.
 * @owner: The holder's descriptor table. Only compared.
 * @refs: One while it is hashed, and one for each waiter.
 * @wait: Where those sleep.
 * @key: The key.
 * @bytes: Its bytes.
 */
struct kcache_lease {
	struct hlist_node node;
	u64 token;
	u64 deadline;
	struct kcache_client *client;
	fl_owner_t owner;
	refcount_t refs;
	wait_queue_head_t wait;
	struct kcache_key key;
	u8 bytes[];
};

#define for_each_lease(lease, next, i, cache)						\
	for ((i) = 0; (cache)->nr_leases && (i) < ARRAY_SIZE((cache)->leases); (i)++)	\
		hlist_for_each_entry_safe(lease, next, &(cache)->leases[i], node)

static struct hlist_head *chain(struct kcache *cache, const struct kcache_key *key)
{
	return &cache->leases[hash_64(key->hash, KCACHE_LEASE_BITS)];
}

static struct kcache_lease *find(struct kcache *cache, const struct kcache_key *key)
{
	struct kcache_lease *lease;

	lockdep_assert_held(&cache->lock);

	hlist_for_each_entry(lease, chain(cache, key), node)
		if (lease->key.hash == key->hash && lease->key.db == key->db &&
		    lease->key.len == key->len && !memcmp(lease->bytes, key->bytes, key->len))
			return lease;
	return NULL;
}

static void put(struct kcache *cache, struct kcache_lease *lease)
{
	if (lease && refcount_dec_and_test(&lease->refs))
		kcache_object_free(cache, lease, struct_size(lease, bytes, lease->key.len));
}

static void end(struct kcache *cache, struct kcache_lease *lease)
{
	lockdep_assert_held(&cache->lock);

	hlist_del_init(&lease->node);
	WRITE_ONCE(cache->nr_leases, cache->nr_leases - 1);
	atomic_dec(&cache->observers);
	wake_up_all(&lease->wait);
	put(cache, lease);
}

bool kcache_lease_is_held(struct kcache *cache, const struct kcache_key *key, u64 token)
{
	struct kcache_lease *lease;
	bool held;

	spin_lock(&cache->lock);
	lease = find(cache, key);
	held = lease && lease->token == token;
	spin_unlock(&cache->lock);
	return held;
}

/* End the key's lease, if it has one and, unless that is 0, @token is its token. */
static int end_if(struct kcache *cache, const struct kcache_key *key, u64 token)
{
	struct kcache_lease *lease;
	bool found;

	spin_lock(&cache->lock);
	lease = find(cache, key);
	found = lease && (!token || lease->token == token);
	if (found)
		end(cache, lease);
	spin_unlock(&cache->lock);
	return found ? 0 : -ENOLCK;
}

void kcache_lease_void(struct kcache *cache, const struct kcache_key *key)
{
	if (!hlist_empty(chain(cache, key)))
		end_if(cache, key, 0);
}

/* End the leases of all keys in @dbs that start with @prefix. */
void kcache_leases_void(struct kcache *cache, unsigned long dbs, const u8 *prefix, u32 len)
{
	struct kcache_lease *lease;
	struct hlist_node *next;
	unsigned int i;

	lockdep_assert_held(&cache->lock);

	for_each_lease(lease, next, i, cache)
		if (dbs & BIT(lease->key.db) && lease->key.len >= len &&
		    (!len || !memcmp(lease->bytes, prefix, len)))
			end(cache, lease);
}

/* End the leases that @owner holds through @client; or that anyone does, if it is NULL. */
void kcache_leases_abandon(struct kcache_client *client, fl_owner_t owner)
{
	struct kcache *cache = client->cache;
	struct kcache_lease *lease;
	struct hlist_node *next;
	unsigned int i;

	if (!READ_ONCE(cache->nr_leases))
		return;
	spin_lock(&cache->lock);
	for_each_lease(lease, next, i, cache)
		if (lease->client == client && (!owner || lease->owner == owner))
			end(cache, lease);
	spin_unlock(&cache->lock);
}

int kcache_release(struct kcache_request *req)
{
	return req->op->version ? end_if(req->cache, &req->key, req->op->version) : -ENOLCK;
}

/**
 * struct claim - One call for a value or its lease
 * @req: The request.
 * @spare: A lease that has been allocated for it.
 * @awaited: The lease that it must wait for, with a reference.
 * @until: When that can be taken over.
 */
struct claim {
	struct kcache_request *req;
	struct kcache_lease *spare;
	struct kcache_lease *awaited;
	u64 until;
};

/* What a step of a claim returns when it is to be tried again, and why. */
enum { NEEDS_TABLE = 1, NEEDS_LEASE, MUST_WAIT, WAS_FLUSHED };

static void end_overrun(struct kcache *cache, u64 now)
{
	struct kcache_lease *lease;
	struct hlist_node *next;
	unsigned int i;

	for_each_lease(lease, next, i, cache)
		if (lease->deadline < now)
			end(cache, lease);
}

static int add(struct claim *claim, u64 now)
{
	struct kcache *cache = claim->req->cache;

	lockdep_assert_held(&cache->lock);

	if (cache->nr_leases == KCACHE_LEASES_MAX)
		end_overrun(cache, now);
	if (cache->nr_leases == KCACHE_LEASES_MAX)
		return -EUSERS;
	if (!claim->spare)
		return NEEDS_LEASE;
	hlist_add_head(&claim->spare->node, chain(cache, &claim->req->key));
	claim->spare = NULL;
	WRITE_ONCE(cache->nr_leases, cache->nr_leases + 1);
	atomic_inc(&cache->observers);
	return 0;
}

static int grant(struct claim *claim, struct kcache_place *place)
{
	struct kcache_request *req = claim->req;
	u64 now = kcache_request_now(req);
	struct kcache *cache = req->cache;
	struct kcache_lease *lease;
	int err;

	lockdep_assert_held(&cache->lock);

	/* Writers lock the new table, and would not be sure to see this lease. */
	if (!kcache_table_is_current(cache, place->db, place->table))
		return WAS_FLUSHED;

	lease = find(cache, &req->key);
	if (lease && lease->deadline >= now) {
		refcount_inc(&lease->refs);
		claim->awaited = lease;
		claim->until = lease->deadline + 1;
		return MUST_WAIT;
	}
	if (!lease) {
		lease = claim->spare;
		err = add(claim, now);
		if (err)
			return err;
	}

	lease->token = kcache_new_version(cache);
	lease->deadline = now + req->op->lease.hold_ms;
	lease->client = req->client;
	lease->owner = current->files;
	req->op->reply.token = lease->token;
	kcache_count(cache, KCACHE_LEASES_GRANTED);
	return 0;
}

/* Capture the value if there is one, and take the lease if there is none or it is due. */
static int try_claim(struct claim *claim)
{
	struct kcache_request *req = claim->req;
	const struct kcache_op *op = req->op;
	struct kcache_entry *entry;
	struct kcache_place place;
	int err;

	kcache_request_lock(req, &place);
	entry = kcache_request_find(req, &place, &req->key, false);
	kcache_reply_entry(req, 0, entry);
	kcache_room_keep(&req->room, entry);
	err = place.seg ? kcache_value_capture(req, entry) : NEEDS_TABLE;
	if (!err && entry)
		kcache_entry_touch(req->cache, entry);
	if (!err && (!entry || (op->reply.ttl_ms != KCACHE_NO_TTL && op->lease.refresh_ms &&
				op->reply.ttl_ms <= op->lease.refresh_ms))) {
		spin_lock(&req->cache->lock);
		err = grant(claim, &place);
		spin_unlock(&req->cache->lock);
	}
	kcache_place_unlock(&place);
	return err;
}

static int alloc_spare(struct claim *claim)
{
	const struct kcache_key *key = &claim->req->key;
	struct kcache_lease *lease;

	lease = kcache_room_zalloc(&claim->req->room, struct_size(lease, bytes, key->len));
	if (IS_ERR(lease))
		return PTR_ERR(lease);
	refcount_set(&lease->refs, 1);
	init_waitqueue_head(&lease->wait);
	lease->key = *key;
	lease->key.bytes = memcpy(lease->bytes, key->bytes, key->len);
	claim->spare = lease;
	return 0;
}

/* Sleep until the awaited lease ends or overruns, but not past @give_up. */
static int wait_for(struct claim *claim, u64 give_up)
{
	struct kcache_lease *lease = claim->awaited;
	struct kcache *cache = claim->req->cache;
	u64 now = kcache_now();
	unsigned int ms;
	long woken;

	if (now >= give_up)
		return -ETIMEDOUT;
	if (!atomic_add_unless(&cache->nr_waiters, 1, KCACHE_WAITERS_MAX))
		return -EUSERS;
	ms = clamp_t(s64, min(claim->until, give_up) - now, 0, INT_MAX);
	woken = wait_event_interruptible_timeout(lease->wait, hlist_unhashed_lockless(&lease->node),
						 msecs_to_jiffies(ms));
	atomic_dec(&cache->nr_waiters);
	claim->req->now = 0;
	return woken < 0 ? -EINTR : 0;
}

static int supply(struct claim *claim, int want, u64 give_up)
{
	switch (want) {
	case NEEDS_TABLE:
		return kcache_room_table(&claim->req->room, claim->req->key.db);
	case NEEDS_LEASE:
		return alloc_spare(claim);
	case MUST_WAIT:
		return wait_for(claim, give_up);
	default:
		return 0;
	}
}

int kcache_lease(struct kcache_request *req)
{
	struct kcache_reply *reply = &req->op->reply;
	struct claim claim = { .req = req };
	u64 wait_ms = req->op->lease.wait_ms;
	/* One more, since the clock has been rounded down. */
	u64 give_up = wait_ms ? kcache_request_now(req) + wait_ms + 1 : 0;
	int err = kcache_value_prepare(req);

	kcache_write_begin(req);
	while (!err) {
		int want = try_claim(&claim);
		bool has_value = reply->size >= 0 && want != -ENOBUFS;

		/* One who has the value neither waits nor fails for the sake of refreshing it. */
		err = want <= 0 ? want : has_value && want == MUST_WAIT ? -EBUSY :
								    supply(&claim, want, give_up);
		put(req->cache, claim.awaited);
		claim.awaited = NULL;
		if (!want || (err && has_value)) {
			kcache_count_lookup(req, 0, has_value);
			err = has_value ? kcache_value_deliver(req) : -ENOENT;
			break;
		}
		kcache_value_discard(req);
		err = err ?: kcache_gate(req->client, true, true);
	}
	put(req->cache, claim.spare);

	if (reply->token && err < 0 && err != -ENOENT) {
		end_if(req->cache, &req->key, reply->token);
		reply->token = 0;
	}
	return err;
}
