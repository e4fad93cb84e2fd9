// SPDX-License-Identifier: MIT
/*
 * Adding and replacing local copies. A hand goes round the log, drops the copies
 * that were not read since its last visit and slides the others together, so
 * that values of any sizes share the budget without fragments.
 */
#include <errno.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "store.h"

#define BUDGET_MAX		((uint64_t)UINT32_MAX * COPY_ALIGN)
#define BUDGET_PER_BUCKET	768
/* A read does not slide more than this, and eight times what it adds, before it gives up. */
#define SLIDE_BYTES		4096

int kcache_store_init(struct store *store, size_t budget)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint64_t size = budget;
	void *mapping;

	size = (size < BUDGET_MAX ? size : BUDGET_MAX) / page * page;
	if (!size)
		return -ENOSPC;
	if (getrandom(&store->seed, sizeof(store->seed), GRND_INSECURE) < 0)
		return -errno;
	mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED)
		return -errno;
	store->state = mapping;
	store->mapping_size = size;
	store->buckets = (struct bucket *)(store->state + 1);
	store->bucket_count = (uint32_t)(size / BUDGET_PER_BUCKET);
	store->log = (char *)(store->buckets + store->bucket_count);
	store->log_size = size - (size_t)(store->log - (char *)mapping);
	return madvise(mapping, size, MADV_WIPEONFORK) ? -errno : 0;
}

void kcache_store_exit(struct store *store)
{
	if (store->state)
		munmap(store->state, store->mapping_size);
}

static size_t copy_size(size_t key_len, size_t value_len)
{
	return (sizeof(struct copy) + key_len + value_len + COPY_ALIGN - 1) & -(size_t)COPY_ALIGN;
}

static void change_begin(struct bucket *bucket)
{
	write_once(bucket->sequence, bucket->sequence + 1);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

static void change_end(struct bucket *bucket)
{
	__atomic_store_n(&bucket->sequence, bucket->sequence + 1, __ATOMIC_RELEASE);
}

static void set_tag(struct bucket *bucket, unsigned int slot, uint64_t tag)
{
	write_once(bucket->tags, (bucket->tags & ~(0xffULL << slot * 8)) | tag << slot * 8);
}

/* The copy stays in the log, as rubbish, until the hand comes by. */
static void drop(struct bucket *bucket, unsigned int slot)
{
	change_begin(bucket);
	set_tag(bucket, slot, 0);
	change_end(bucket);
}

/* Give the copy at the end of this lap's to @slot. Call it within a change. */
static void take_log(const struct store *store, struct bucket *bucket, unsigned int slot,
		     size_t size)
{
	write_once(bucket->place[slot], (uint32_t)(store->state->fill / COPY_ALIGN));
	write_once(bucket->referenced[slot], 0);
	store->state->fill += size;
}

/* Pass one copy. Returns its size if it was kept. */
static size_t advance_hand(const struct store *store)
{
	struct log_state *state = store->state;
	const struct copy *copy = (const struct copy *)(store->log + state->hand);
	struct bucket *bucket = &store->buckets[copy->slot / BUCKET_SLOTS];
	unsigned int slot = copy->slot % BUCKET_SLOTS;
	size_t size = copy_size(copy->key_len, copy->value_len);

	state->hand += size;
	if (!(uint8_t)(bucket->tags >> slot * 8) || copy_in(store, bucket, slot) != copy)
		return 0;
	if (!read_once(bucket->referenced[slot])) {
		drop(bucket, slot);
		return 0;
	}
	change_begin(bucket);
	memmove(store->log + state->fill, copy, size);
	take_log(store, bucket, slot, size);
	change_end(bucket);
	return size;
}

static bool make_room(const struct store *store, size_t size)
{
	struct log_state *state = store->state;
	size_t slid = 0;

	while ((state->hand < state->end ? state->hand : store->log_size) - state->fill < size) {
		if (slid > SLIDE_BYTES + 8 * size)
			return false;
		if (state->hand == state->end) {
			state->end = state->fill;
			state->fill = 0;
			state->hand = 0;
			if (!state->lapped)
				write_once(state->lapped, true);
		}
		slid += advance_hand(store);
	}
	return true;
}

/* An empty slot, or one that was not read lately, or -1 after a warning to all of them. */
static int choose_slot(struct bucket *bucket)
{
	uint64_t empty = ~bucket->tags & EACH_BYTE << 7;

	if (empty)
		return (int)first_slot(empty);
	for (unsigned int i = 0; i < BUCKET_SLOTS; i++) {
		unsigned int slot = (i + bucket->sequence / 2) % BUCKET_SLOTS;

		if (!read_once(bucket->referenced[slot]))
			return (int)slot;
	}
	for (unsigned int slot = 0; slot < BUCKET_SLOTS; slot++)
		write_once(bucket->referenced[slot], 0);
	return -1;
}

/* Point @view at a new copy, and begin the change that completes it. */
static bool add(const struct store *store, struct view *view, const void *key, size_t key_len,
		size_t size)
{
	int slot = choose_slot(view->bucket);
	struct copy *copy;

	if (slot < 0 || !make_room(store, size))
		return false;
	view->slot = (unsigned int)slot;
	change_begin(view->bucket);
	take_log(store, view->bucket, view->slot, size);
	set_tag(view->bucket, view->slot, hash_tag(view->hash));
	copy = copy_in(store, view->bucket, view->slot);
	copy->slot = (uint32_t)(view->bucket - store->buckets) * BUCKET_SLOTS + view->slot;
	copy->key_len = (uint16_t)key_len;
	if (key_len)
		memcpy(copy->bytes, key, key_len);
	return true;
}

static void put_locked(const struct store *store, const void *key, size_t key_len,
		       const void *value, size_t value_len, const struct validity *validity)
{
	size_t size = copy_size(key_len, value_len);
	bool wanted = validity && value_len <= UINT16_MAX && size <= store->log_size / 4;
	struct view view;
	bool found = store_find(store, key, key_len, &view);
	struct copy *copy;

	if (found && wanted && size == copy_size(key_len, view.value_len)) {
		change_begin(view.bucket);
	} else {
		if (found)
			drop(view.bucket, view.slot);
		if (!wanted || !add(store, &view, key, key_len, size))
			return;
	}
	copy = copy_in(store, view.bucket, view.slot);
	copy->validity = *validity;
	copy->value_len = (uint16_t)value_len;
	if (value_len)
		memcpy(copy->bytes + key_len, value, value_len);
	change_end(view.bucket);
	if (found)
		view_reference(&view);
}

void kcache_store_put(const struct store *store, const void *key, size_t key_len,
		      const void *value, size_t value_len, const struct validity *validity)
{
	if (__atomic_exchange_n(&store->state->locked, true, __ATOMIC_ACQUIRE))
		return;
	put_locked(store, key, key_len, value, value_len, validity);
	__atomic_store_n(&store->state->locked, false, __ATOMIC_RELEASE);
}
