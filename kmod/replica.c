// SPDX-License-Identifier: GPL-2.0
/*
 * A cache that follows a server elsewhere. The follower is a process; the module
 * only keeps others from writing, and from reading what it no longer vouches for.
 */

#include "replica.h"
#include "stamps.h"

int kcache_gate_closely(struct kcache_client *client, bool writes, bool reads)
{
	struct kcache *cache = client->cache;

	if (kcache_is(cache, KCACHE_DEAD))
		return -ENODEV;
	if (READ_ONCE(client->followed))
		return READ_ONCE(cache->follower) == client ? 0 : -ENOLINK;
	if (writes && kcache_is(cache, KCACHE_REPLICA))
		return -EROFS;
	if (reads && kcache_is(cache, KCACHE_VOUCHED) &&
	    kcache_now() >= READ_ONCE(cache->fresh_until))
		return -ESTALE;
	return 0;
}

static void set_role(struct kcache *cache, bool replica, u64 fresh_until)
{
	bool sooner = fresh_until < (kcache_is(cache, KCACHE_VOUCHED) ? cache->fresh_until :
									 KCACHE_NEVER);

	lockdep_assert_held(&cache->lock);

	/* Local copies were given until the old time. */
	if (sooner)
		kcache_stamps_suspend(cache);
	WRITE_ONCE(cache->fresh_until, fresh_until);
	assign_bit(KCACHE_VOUCHED, &cache->state, fresh_until != KCACHE_NEVER);
	assign_bit(KCACHE_REPLICA, &cache->state, replica);
	if (sooner)
		kcache_stamps_resume(cache);
}

int kcache_follow(struct kcache_client *client, bool replica, s64 fresh_ms)
{
	struct kcache *cache = client->cache;
	u64 until = fresh_ms == KCACHE_NO_TTL ? KCACHE_NEVER : kcache_now() + fresh_ms;
	bool was_replica;
	int err = 0;

	spin_lock(&cache->lock);
	was_replica = kcache_is(cache, KCACHE_REPLICA);
	if (cache->follower != client)
		err = client->followed ? -ENOLINK : cache->follower ? -EBUSY : 0;
	if (!err) {
		WRITE_ONCE(cache->follower, client);
		WRITE_ONCE(client->followed, true);
		set_role(cache, replica, until);
	}
	spin_unlock(&cache->lock);

	if (!err && replica != was_replica) {
		/* Writers that passed the gate finish before the follower starts to load. */
		synchronize_srcu_expedited(&kcache_srcu);
		kcache_cycle_restart(cache);
		kcache_tidy_soon(cache);
	}
	return err;
}

/* The file is being released. What it vouched for runs out by itself. */
void kcache_unfollow(struct kcache_client *client)
{
	struct kcache *cache = client->cache;

	if (!client->followed)
		return;
	spin_lock(&cache->lock);
	if (cache->follower == client)
		WRITE_ONCE(cache->follower, NULL);
	spin_unlock(&cache->lock);
}

void kcache_promote(struct kcache *cache)
{
	spin_lock(&cache->lock);
	WRITE_ONCE(cache->follower, NULL);
	set_role(cache, false, KCACHE_NEVER);
	spin_unlock(&cache->lock);

	/* Likewise, nothing of the follower's lands after this returns. */
	synchronize_srcu_expedited(&kcache_srcu);
	kcache_cycle_restart(cache);
	kcache_tidy_soon(cache);
}
