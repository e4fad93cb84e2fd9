// SPDX-License-Identifier: GPL-2.0
/* The feed of changes: a ring for each subscriber, for which no writer ever waits. */

#include <linux/rculist.h>
#include <linux/uaccess.h>

#include "feed.h"
#include "room.h"

/* All rings together get this part of the limit, so that subscribers cannot empty a cache. */
#define RINGS_SHARE	8
#define RING_LEAST	max_t(int, KCACHE_RING_MIN, PAGE_SIZE)

/**
 * struct kcache_subscriber - A subscription
 * @node: On the cache's list, under its lock and kcache_srcu.
 * @client: Whose it is.
 * @ring: The events. They are 8-byte aligned, so a header never spans two pages.
 * @size: The size of @ring, a power of two.
 * @causes: The causes that it wants.
 * @databases: The databases that it wants.
 * @prefix_len: The length of @prefix.
 * @read_lock: One reader at a time. Writers leave what lies from @tail to @head alone.
 * @lock: Protects the next three.
 * @head: The bytes ever written.
 * @tail: The bytes ever read.
 * @overflowed: The last event is an overflow that has not been read.
 * @prefix: What the keys that it wants start with.
 */
struct kcache_subscriber {
	struct list_head node;
	struct kcache_client *client;
	struct kcache_vector *ring;
	u32 size;
	u32 causes;
	u32 databases;
	u32 prefix_len;
	struct mutex read_lock; /* see above */
	spinlock_t lock; /* see above */
	u64 head;
	u64 tail;
	bool overflowed;
	u8 prefix[];
};

static void *ring_at(const struct kcache_subscriber *sub, u64 at)
{
	return kcache_vector_at(sub->ring, at & (sub->size - 1));
}

static size_t ring_run(u64 at, size_t len)
{
	return min_t(size_t, len, PAGE_SIZE - at % PAGE_SIZE);
}

static void ring_put(struct kcache_subscriber *sub, const struct kcache_event *event, const u8 *key)
{
	u64 at = sub->head + sizeof(*event);
	size_t left, run;

	lockdep_assert_held(&sub->lock);

	*(u64 *)ring_at(sub, sub->head + event->size - sizeof(u64)) = 0;
	memcpy(ring_at(sub, sub->head), event, sizeof(*event));
	for (left = event->key_len; left; left -= run, key += run, at += run) {
		run = ring_run(at, left);
		memcpy(ring_at(sub, at), key, run);
	}
	WRITE_ONCE(sub->head, sub->head + event->size);
}

static void push(struct kcache *cache, const struct kcache_table *table,
		 struct kcache_subscriber *sub, const struct kcache_key *key,
		 enum kcache_cause cause)
{
	static const struct kcache_event overflow = {
		.size = sizeof(overflow), .cause = KCACHE_CAUSE_OVERFLOW
	};
	const struct kcache_event event = {
		.size = ALIGN(sizeof(event) + key->len, sizeof(u64)),
		.key_len = key->len, .cause = cause, .db = key->db,
	};

	spin_lock(&sub->lock);
	if (!kcache_table_is_current(cache, key->db, table)) {
		/* The change came before a flush that may have been reported already. */
	} else if (sub->head - sub->tail + event.size + overflow.size <= sub->size) {
		/* There is always room left to say that there was none. */
		ring_put(sub, &event, key->bytes);
		sub->overflowed = false;
	} else if (!sub->overflowed) {
		ring_put(sub, &overflow, NULL);
		sub->overflowed = true;
		kcache_count(cache, KCACHE_FEED_OVERFLOWS);
	}
	spin_unlock(&sub->lock);

	/* Its barrier pairs with device_poll() and with a reader that goes to sleep. */
	if (wq_has_sleeper(&sub->client->wait))
		wake_up_interruptible_poll(&sub->client->wait, EPOLLIN | EPOLLRDNORM);
}

/* Under kcache_srcu, and under the lock that orders the change with others of its key. */
void kcache_feed_emit(struct kcache *cache, const struct kcache_table *table,
		      const struct kcache_key *key, enum kcache_cause cause)
{
	struct kcache_subscriber *sub;

	list_for_each_entry_srcu(sub, &cache->subscribers, node,
				 srcu_read_lock_held(&kcache_srcu)) {
		if (!(sub->causes & cause) || !(sub->databases & BIT(key->db)))
			continue;
		if (cause == KCACHE_CAUSE_FLUSH ||
		    (key->len >= sub->prefix_len &&
		     !memcmp(key->bytes, sub->prefix, sub->prefix_len)))
			push(cache, table, sub, key, cause);
	}
}

/* The cache has been destroyed. */
void kcache_feed_hang_up(struct kcache *cache)
{
	struct kcache_subscriber *sub;

	lockdep_assert_held(&cache->lock);

	list_for_each_entry(sub, &cache->subscribers, node)
		wake_up_interruptible_all(&sub->client->wait);
}

/* Count a subscriber in before its ring is allocated. Returns the ring's size. */
static int book(struct kcache *cache, size_t wanted)
{
	size_t share = kcache_memory_ceiling(cache) / RINGS_SHARE;
	size_t least = RING_LEAST;
	int size = -EUSERS;

	spin_lock(&cache->lock);
	/* However small the cache, it takes one subscriber. */
	share = max(share, least);
	/* Half of what is left, so that the first does not shut out the second. */
	if (cache->nr_subscribers < KCACHE_SUBSCRIBERS_MAX && cache->ring_bytes + least <= share) {
		size = rounddown_pow_of_two(
			max(least, min(wanted, (share - cache->ring_bytes) / 2)));
		WRITE_ONCE(cache->nr_subscribers, cache->nr_subscribers + 1);
		cache->ring_bytes += size;
	}
	spin_unlock(&cache->lock);
	return size;
}

static void unbook(struct kcache *cache, size_t size)
{
	spin_lock(&cache->lock);
	WRITE_ONCE(cache->nr_subscribers, cache->nr_subscribers - 1);
	cache->ring_bytes -= size;
	spin_unlock(&cache->lock);
}

static int attach(struct kcache_client *client, struct kcache_subscriber *sub)
{
	struct kcache *cache = client->cache;
	int err = -EBUSY;

	spin_lock(&cache->lock);
	if (!client->subscriber) {
		list_add_tail_rcu(&sub->node, &cache->subscribers);
		atomic_inc(&cache->observers);
		/* Pairs with subscriber_of(). */
		smp_store_release(&client->subscriber, sub);
		err = 0;
	}
	spin_unlock(&cache->lock);
	return err;
}

static struct kcache_subscriber *subscriber_of(struct kcache_client *client)
{
	/* Pairs with attach(). */
	return smp_load_acquire(&client->subscriber);
}

static void subscriber_free(struct kcache *cache, struct kcache_subscriber *sub)
{
	kcache_vector_free(cache, sub->ring);
	kcache_object_free(cache, sub, struct_size(sub, prefix, sub->prefix_len));
}

static int subscribe(struct kcache_client *client, const struct kcache_subscription *wish, int size)
{
	struct kcache_room room = kcache_room_for(client);
	struct kcache *cache = client->cache;
	struct kcache_subscriber *sub;
	struct kcache_vector *ring;
	int err;

	sub = kcache_room_zalloc(&room, struct_size(sub, prefix, wish->prefix_len));
	if (IS_ERR(sub))
		return PTR_ERR(sub);
	sub->client = client;
	sub->size = size;
	sub->causes = wish->causes;
	sub->databases = wish->databases;
	sub->prefix_len = wish->prefix_len;
	mutex_init(&sub->read_lock);
	spin_lock_init(&sub->lock);

	err = -EFAULT;
	if (copy_from_user(sub->prefix, u64_to_user_ptr(wish->prefix), wish->prefix_len))
		goto free;
	ring = kcache_room_vector(&room, size / PAGE_SIZE);
	err = PTR_ERR_OR_ZERO(ring);
	if (err)
		goto free;
	sub->ring = ring;
	err = attach(client, sub);
	if (!err)
		return 0;
free:
	subscriber_free(cache, sub);
	return err;
}

/* @wish has been checked, but its prefix is still in user space. Returns the ring's size. */
int kcache_feed_subscribe(struct kcache_client *client, const struct kcache_subscription *wish)
{
	int size = wish->ring_size ?: KCACHE_RING_DEFAULT, err;

	if (subscriber_of(client))
		return -EBUSY;
	for (;; size /= 2) {
		size = book(client->cache, size);
		if (size < 0)
			return size;
		err = subscribe(client, wish, size);
		if (!err)
			break;
		unbook(client->cache, size);
		if (err != -ENOSPC || size <= RING_LEAST)
			return err;
	}
	/* Let writers finish that have not seen the subscriber, so that it misses nothing. */
	synchronize_srcu_expedited(&kcache_srcu);
	return size;
}

/* The file is being released. */
void kcache_feed_unsubscribe(struct kcache_client *client)
{
	struct kcache_subscriber *sub = client->subscriber;
	struct kcache *cache = client->cache;
	size_t size;

	if (!sub)
		return;
	spin_lock(&cache->lock);
	list_del_rcu(&sub->node);
	atomic_dec(&cache->observers);
	spin_unlock(&cache->lock);

	synchronize_srcu_expedited(&kcache_srcu);
	size = sub->size;
	subscriber_free(cache, sub);
	unbook(cache, size);
}

__poll_t kcache_feed_poll(struct kcache_client *client)
{
	struct kcache_subscriber *sub = subscriber_of(client);

	if (kcache_is(client->cache, KCACHE_DEAD))
		return EPOLLHUP | EPOLLERR;
	return sub && READ_ONCE(sub->head) != READ_ONCE(sub->tail) ? EPOLLIN | EPOLLRDNORM : 0;
}

/* Copy out the whole events that fit. Returns 0 if there are none. */
static ssize_t take(struct kcache_subscriber *sub, char __user *buf, size_t len)
{
	u64 head, end, at;
	size_t run;

	lockdep_assert_held(&sub->read_lock);

	spin_lock(&sub->lock);
	head = sub->head;
	spin_unlock(&sub->lock);

	for (end = sub->tail; end != head; end += run) {
		run = ((struct kcache_event *)ring_at(sub, end))->size;
		if (end + run - sub->tail > len)
			break;
		cond_resched();
	}
	if (end == sub->tail)
		return end == head ? 0 : -ENOBUFS;

	for (at = sub->tail; at != end; at += run) {
		run = ring_run(at, end - at);
		if (copy_to_user(buf + (at - sub->tail), ring_at(sub, at), run))
			return -EFAULT;
		cond_resched();
	}

	len = end - sub->tail;
	spin_lock(&sub->lock);
	WRITE_ONCE(sub->tail, end);
	if (sub->head == end)
		sub->overflowed = false;
	spin_unlock(&sub->lock);
	return len;
}

ssize_t kcache_feed_read(struct kcache_client *client, char __user *buf, size_t len, bool wait)
{
	struct kcache_subscriber *sub = subscriber_of(client);
	ssize_t taken = 0;

	if (kcache_is(client->cache, KCACHE_DEAD))
		return -ENODEV;
	if (!sub)
		return -EINVAL;
	while (!taken) {
		if (!wait && !kcache_feed_poll(client))
			return -EAGAIN;
		if (wait && wait_event_interruptible(client->wait, kcache_feed_poll(client)))
			return -EINTR;
		if (kcache_is(client->cache, KCACHE_DEAD))
			return -ENODEV;
		if (mutex_lock_interruptible(&sub->read_lock))
			return -EINTR;
		taken = take(sub, buf, len);
		mutex_unlock(&sub->read_lock);
	}
	return taken;
}
