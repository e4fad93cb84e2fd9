// SPDX-License-Identifier: GPL-2.0
/*
 * Leases: of all who miss a key together, one computes it and the others wait.
 *
 * Each caller has a claim on the key's lease, as a holder or as a waiter. A claim
 * becomes a holder's under the lock of the key's segment, where every write of
 * the key ends all holders. So a fill is stored only if nothing has touched the
 * key since its computation began, and it is stored then however late it comes.
 *
 * Waiting must never be much worse than computing. A waiter waits only for a
 * holder that is within its time, and never for its own thread. When the holders
 * end and leave no value, that is a setback: after the first, one waiter takes
 * over; after the second, each computes for itself. A failure counts as both, as
 * the next holder would most likely fail too. The lease is then open, and later
 * callers do not wait for its holders either.
 *
 * A claim belongs to a descriptor table together with an open file, as a POSIX
 * lock does. That is what ->flush() is told on close and on exit, so a worker's
 * death ends its claims though its siblings share the file. Since any claim may
 * end at any time, callers keep its token and no pointer.
 */

#include <linux/cred.h>
#include <linux/eventfd.h>
#include <linux/sched/signal.h>

#include "cache.h"
#include "compat.h"

#define SETBACKS_MAX	2
/* A longer cycle of sleepers is not noticed, and lasts until a holder's time is up. */
#define CYCLE_MAX	8

#define for_each_lease(lease, next, i, leases)			\
	for ((i) = 0; (i) < ARRAY_SIZE((leases)->chains); (i)++)	\
		hlist_for_each_entry_safe(lease, next, &(leases)->chains[i], node)

void kcache_caller_forget(struct kcache_caller *caller)
{
	put_pid(caller->thread);
	put_pid(caller->process);
}

/* Make @caller, which is zeroed or has been recorded before, the current thread. */
void kcache_caller_record(struct kcache_caller *caller)
{
	kcache_caller_forget(caller);
	caller->thread = get_pid(task_pid(current));
	caller->process = get_pid(task_tgid(current));
	caller->uid = current_euid();
}

static struct hlist_head *lease_chain(struct kcache *cache, const struct kcache_key *key)
{
	return &cache->leases.chains[hash_64(key->hash, KCACHE_LEASE_BITS)];
}

static struct kcache_lease *lease_find(struct kcache *cache, const struct kcache_key *key)
{
	struct kcache_lease *lease;

	lockdep_assert_held(&cache->leases.lock);

	hlist_for_each_entry(lease, lease_chain(cache, key), node)
		if (lease->key.hash == key->hash && lease->key.db == key->db &&
		    lease->key.len == key->len && !memcmp(lease->bytes, key->bytes, key->len))
			return lease;
	return NULL;
}

static void lease_free_if_unclaimed(struct kcache *cache, struct kcache_lease *lease)
{
	if (!list_empty(&lease->holders) || !list_empty(&lease->waiters))
		return;
	hlist_del(&lease->node);
	atomic_dec(&cache->nr_observers);
	kcache_free_overhead(cache, lease, kcache_lease_size(&lease->key));
}

/* The latest holder that is within its time: the one whom waiters wait for. */
static struct kcache_claim *lease_leader(struct kcache_lease *lease, u64 now)
{
	struct kcache_claim *holder;

	list_for_each_entry(holder, &lease->holders, node)
		if (holder->deadline >= now)
			return holder;
	return NULL;
}

static struct kcache_claim *claim_find(struct list_head *claims, u64 token)
{
	struct kcache_claim *claim;

	if (!token)
		return NULL;
	list_for_each_entry(claim, claims, node)
		if (claim->token == token)
			return claim;
	return NULL;
}

static struct hlist_head *sleeper_chain(struct kcache_leases *leases, struct pid *thread)
{
	return &leases->sleepers[hash_ptr(thread, KCACHE_SLEEPER_BITS)];
}

static void sleeper_wake(struct kcache_sleeper *sleeper)
{
	hlist_del(&sleeper->node);
	sleeper->claim->sleeper = NULL;
	sleeper->claim = NULL;
	complete(&sleeper->woken);
}

static void claim_wake(struct kcache_claim *claim)
{
	if (claim->sleeper)
		sleeper_wake(claim->sleeper);
	if (claim->eventfd)
		kcache_eventfd_signal(claim->eventfd);
}

static void lease_wake_waiters(struct kcache_lease *lease, unsigned int setbacks)
{
	struct kcache_claim *waiter;

	list_for_each_entry(waiter, &lease->waiters, node) {
		waiter->setbacks = min_t(unsigned int, waiter->setbacks + setbacks, SETBACKS_MAX);
		claim_wake(waiter);
	}
}

/* Take @claim off its list. */
static void claim_unlink(struct kcache_leases *leases, struct kcache_claim *claim)
{
	list_del(&claim->node);
	if (!claim->waiting) {
		WRITE_ONCE(leases->nr_holders, leases->nr_holders - 1);
		return;
	}
	WRITE_ONCE(leases->nr_waiters, leases->nr_waiters - 1);
	claim_wake(claim);
	if (claim->eventfd)
		eventfd_ctx_put(claim->eventfd);
	claim->eventfd = NULL;
}

static void claim_free(struct kcache_leases *leases, struct kcache_claim *claim)
{
	claim_unlink(leases, claim);
	kcache_caller_forget(&claim->caller);
	kfree(claim);
}

/* Holders have ended without a change to the key. The waiters may have another to wait for. */
static void lease_hand_on(struct kcache_lease *lease)
{
	if (!list_empty(&lease->waiters))
		lease_wake_waiters(lease, lease_leader(lease, kcache_now()) ? 0 : 1);
}

/* End a claim without a change to the key. The lease may be left without any. */
static void claim_end(struct kcache_leases *leases, struct kcache_lease *lease,
		      struct kcache_claim *claim, bool failed)
{
	bool was_holder = !claim->waiting;

	claim_free(leases, claim);
	if (!was_holder)
		return;
	if (failed) {
		lease->open = true;
		lease_wake_waiters(lease, SETBACKS_MAX);
	} else {
		lease_hand_on(lease);
	}
}

static void lease_void(struct kcache *cache, struct kcache_lease *lease)
{
	struct kcache_claim *holder, *next;

	lease_wake_waiters(lease, list_empty(&lease->holders) ? 0 : 1);
	list_for_each_entry_safe(holder, next, &lease->holders, node)
		claim_free(&cache->leases, holder);
	lease->open = false;
	lease_free_if_unclaimed(cache, lease);
}

/* The key has been written or deleted. */
void kcache_lease_void(struct kcache *cache, const struct kcache_key *key)
{
	struct kcache_lease *lease;

	if (hlist_empty(lease_chain(cache, key)))
		return;
	spin_lock(&cache->leases.lock);
	lease = lease_find(cache, key);
	if (lease)
		lease_void(cache, lease);
	spin_unlock(&cache->leases.lock);
}

static bool has_claims(struct kcache_leases *leases)
{
	return READ_ONCE(leases->nr_holders) || READ_ONCE(leases->nr_waiters);
}

/* Void the leases of all keys in @dbs that start with @prefix. */
void kcache_leases_void(struct kcache *cache, unsigned long dbs, const u8 *prefix, u32 len)
{
	struct kcache_lease *lease;
	struct hlist_node *next;
	unsigned int i;

	lockdep_assert_held(&cache->leases.lock);

	if (!has_claims(&cache->leases))
		return;
	for_each_lease(lease, next, i, &cache->leases)
		if (dbs & BIT(lease->key.db) && lease->key.len >= len &&
		    (!len || !memcmp(lease->bytes, prefix, len)))
			lease_void(cache, lease);
}

/* For how many nanoseconds the holder with @token has computed, or -ENOLCK if there is none. */
s64 kcache_lease_age(struct kcache *cache, const struct kcache_key *key, u64 token)
{
	struct kcache_claim *holder;
	struct kcache_lease *lease;
	s64 age = -ENOLCK;

	spin_lock(&cache->leases.lock);
	lease = lease_find(cache, key);
	holder = lease ? claim_find(&lease->holders, token) : NULL;
	if (holder)
		age = ktime_get_ns() - holder->granted_ns;
	spin_unlock(&cache->leases.lock);
	return age;
}

/* End the claim with @token. @failed says that its computation has. */
int kcache_lease_release(struct kcache *cache, const struct kcache_key *key, u64 token, bool failed)
{
	struct kcache_claim *claim = NULL;
	struct kcache_lease *lease;

	spin_lock(&cache->leases.lock);
	lease = lease_find(cache, key);
	if (lease)
		claim = claim_find(&lease->holders, token) ?: claim_find(&lease->waiters, token);
	if (claim) {
		claim_end(&cache->leases, lease, claim, failed);
		lease_free_if_unclaimed(cache, lease);
	}
	spin_unlock(&cache->leases.lock);
	return claim ? 0 : -ENOLCK;
}

/* Returns whether any of @claims has ended. */
static bool claims_abandon(struct list_head *claims, struct kcache_client *client, fl_owner_t owner)
{
	struct kcache_claim *claim, *next;
	bool ended = false;

	list_for_each_entry_safe(claim, next, claims, node) {
		if (claim->client == client && (!owner || claim->owner == owner)) {
			claim_free(&client->cache->leases, claim);
			ended = true;
		}
	}
	return ended;
}

/* End the claims that @owner has made through @client; or that anyone has, if it is NULL. */
void kcache_leases_abandon(struct kcache_client *client, fl_owner_t owner)
{
	struct kcache *cache = client->cache;
	struct kcache_lease *lease;
	struct hlist_node *next;
	unsigned int i;

	if (!has_claims(&cache->leases))
		return;
	spin_lock(&cache->leases.lock);
	for_each_lease(lease, next, i, &cache->leases) {
		claims_abandon(&lease->waiters, client, owner);
		if (claims_abandon(&lease->holders, client, owner))
			lease_hand_on(lease);
		lease_free_if_unclaimed(cache, lease);
	}
	spin_unlock(&cache->leases.lock);
}

/* Signal @eventfd when the waiter with @token should ask again. This consumes the reference. */
int kcache_lease_notify(struct kcache *cache, const struct kcache_key *key, u64 token,
			struct eventfd_ctx *eventfd)
{
	struct kcache_claim *waiter;
	struct kcache_lease *lease;

	spin_lock(&cache->leases.lock);
	lease = lease_find(cache, key);
	waiter = lease ? claim_find(&lease->waiters, token) : NULL;
	if (waiter)
		swap(waiter->eventfd, eventfd);
	spin_unlock(&cache->leases.lock);
	if (eventfd)
		eventfd_ctx_put(eventfd);
	return waiter ? 0 : -ENOLCK;
}

static bool lease_is_held_by_current(struct kcache_lease *lease)
{
	struct kcache_claim *holder;

	list_for_each_entry(holder, &lease->holders, node)
		if (holder->caller.thread == task_pid(current))
			return true;
	return false;
}

static struct kcache_lease *lease_slept_for_by(struct kcache_leases *leases, struct pid *thread)
{
	struct kcache_sleeper *sleeper;

	hlist_for_each_entry(sleeper, sleeper_chain(leases, thread), node)
		if (sleeper->thread == thread)
			return sleeper->lease;
	return NULL;
}

/* A thread that runs several tasks, such as greenlets, can hold one key and miss another. */
static bool sleep_would_deadlock(struct kcache_leases *leases, struct kcache_lease *lease, u64 now)
{
	unsigned int steps;

	for (steps = 0; lease && steps < CYCLE_MAX; steps++) {
		struct kcache_claim *leader = lease_leader(lease, now);

		if (lease_is_held_by_current(lease))
			return true;
		lease = leader ? lease_slept_for_by(leases, leader->caller.thread) : NULL;
	}
	return false;
}

/* Holders that are past their time give up their right to fill when others need the room. */
static void end_overrun_holders(struct kcache *cache, struct kcache_lease *spared, u64 now)
{
	struct kcache_claim *holder, *next_holder;
	struct kcache_lease *lease;
	struct hlist_node *next;
	unsigned int i;

	for_each_lease(lease, next, i, &cache->leases) {
		list_for_each_entry_safe(holder, next_holder, &lease->holders, node)
			if (holder->deadline < now)
				claim_free(&cache->leases, holder);
		if (lease != spared)
			lease_free_if_unclaimed(cache, lease);
	}
}

static struct kcache_lease *bid_add_lease(struct kcache_bid *bid)
{
	struct kcache_lease *lease = bid->spare_lease;
	struct kcache *cache = bid->client->cache;

	bid->spare_lease = NULL;
	INIT_LIST_HEAD(&lease->holders);
	INIT_LIST_HEAD(&lease->waiters);
	lease->key = *bid->key;
	lease->key.bytes = memcpy(lease->bytes, bid->key->bytes, bid->key->len);
	hlist_add_head(&lease->node, lease_chain(cache, bid->key));
	atomic_inc(&cache->nr_observers);
	return lease;
}

static struct kcache_claim *bid_new_claim(struct kcache_bid *bid)
{
	struct kcache_claim *claim = bid->spare_claim;

	bid->spare_claim = NULL;
	claim->token = kcache_new_version(bid->client->cache);
	claim->client = bid->client;
	claim->owner = current->files;
	bid->token = claim->token;
	return claim;
}

/* @lease and @waiter, the bidder's claim so far, may be NULL. */
static int bid_grant(struct kcache_bid *bid, struct kcache_lease *lease,
		     struct kcache_claim *waiter, u64 now)
{
	struct kcache *cache = bid->client->cache;
	struct kcache_leases *leases = &cache->leases;
	struct kcache_claim *claim = waiter;

	bid->lacks_lease = !lease && !bid->spare_lease;
	if (bid->lacks_lease || (!waiter && !bid->spare_claim))
		return -EAGAIN;
	if (leases->nr_holders == KCACHE_LEASES_MAX)
		end_overrun_holders(cache, lease, now);
	if (leases->nr_holders == KCACHE_LEASES_MAX)
		return -EUSERS;

	if (!lease)
		lease = bid_add_lease(bid);
	if (waiter)
		claim_unlink(leases, waiter);
	else
		claim = bid_new_claim(bid);
	if (claim->setbacks == SETBACKS_MAX)
		lease->open = true;
	else if (!lease_leader(lease, now))
		lease->open = false;

	claim->waiting = false;
	claim->deadline = now + bid->hold_ms;
	claim->granted_ns = ktime_get_ns();
	kcache_caller_record(&claim->caller);
	list_add(&claim->node, &lease->holders);
	WRITE_ONCE(leases->nr_holders, leases->nr_holders + 1);
	kcache_count(cache, KCACHE_STAT_LEASES_GRANTED);
	return 0;
}

/* @waiter, the bidder's claim so far, may be NULL. */
static int bid_enqueue(struct kcache_bid *bid, struct kcache_lease *lease,
		       struct kcache_claim *waiter, const struct kcache_claim *leader)
{
	struct kcache_leases *leases = &bid->client->cache->leases;
	struct kcache_sleeper *sleeper = bid->sleeper;

	if (!waiter) {
		if (leases->nr_waiters == KCACHE_WAITERS_MAX)
			return -EUSERS;
		bid->lacks_lease = false;
		if (!bid->spare_claim)
			return -EAGAIN;
		waiter = bid_new_claim(bid);
		waiter->waiting = true;
		waiter->deadline = bid->give_up;
		kcache_caller_record(&waiter->caller);
		list_add_tail(&waiter->node, &lease->waiters);
		WRITE_ONCE(leases->nr_waiters, leases->nr_waiters + 1);
	}
	bid->ask_again = min(leader->deadline + 1, waiter->deadline);
	if (!sleeper)
		return -EINPROGRESS;
	/* Two threads that show one token would wake each other for ever. */
	if (waiter->sleeper)
		return -EINVAL;
	*sleeper = (struct kcache_sleeper){
		.thread = task_pid(current), .lease = lease, .claim = waiter,
	};
	init_completion(&sleeper->woken);
	hlist_add_head(&sleeper->node, sleeper_chain(leases, sleeper->thread));
	waiter->sleeper = sleeper;
	return -EINPROGRESS;
}

/**
 * kcache_lease_bid - Decide whether a caller computes or waits
 * @bid: The request. The segment of its key is locked.
 * @has_value: The key exists, and the caller offers to refresh it. Then it does not wait.
 *
 * Return: 0 if the caller is a holder now. -EINPROGRESS if it is a waiter, after
 * which one with a sleeper must call kcache_lease_sleep(). -EAGAIN if it has to
 * bring spares first. Else -ETIMEDOUT, -EUSERS or -EINVAL.
 */
int kcache_lease_bid(struct kcache_bid *bid, bool has_value)
{
	struct kcache *cache = bid->client->cache;
	struct kcache_lease *lease = lease_find(cache, bid->key);
	struct kcache_claim *waiter = NULL, *leader = NULL;
	u64 now = kcache_now();

	if (lease) {
		leader = lease_leader(lease, now);
		waiter = claim_find(&lease->waiters, bid->token);
	}
	if (!leader)
		return bid_grant(bid, lease, waiter, now);
	if (has_value)
		return -ETIMEDOUT;
	if (lease->open || (waiter && waiter->setbacks == SETBACKS_MAX))
		return bid_grant(bid, lease, waiter, now);
	if (now >= (waiter ? waiter->deadline : bid->give_up))
		return bid->queues ? bid_grant(bid, lease, waiter, now) : -ETIMEDOUT;
	if (bid->sleeper && sleep_would_deadlock(&cache->leases, lease, now))
		return bid_grant(bid, lease, waiter, now);
	return bid_enqueue(bid, lease, waiter, leader);
}

/* Sleep until the waiter should bid again. Returns 0, or -ERESTARTNOHAND after a signal. */
int kcache_lease_sleep(struct kcache_bid *bid)
{
	struct kcache_leases *leases = &bid->client->cache->leases;
	struct kcache_sleeper *sleeper = bid->sleeper;
	s64 ms = clamp_t(s64, bid->ask_again - kcache_now(), 0, INT_MAX);
	long left;

	left = wait_for_completion_interruptible_timeout(&sleeper->woken, msecs_to_jiffies(ms));
	spin_lock(&leases->lock);
	if (sleeper->claim)
		sleeper_wake(sleeper);
	spin_unlock(&leases->lock);
	return left < 0 ? -ERESTARTNOHAND : 0;
}
