// SPDX-License-Identifier: GPL-2.0
/* The store of local copies by itself: against a model, and with threads at full speed. */
#include <pthread.h>

#include "kselftest_harness.h"
#include "store.h"

#define KEYS		600
#define KEY_MAX		70
#define VALUE_MAX	3000

static struct store store;

/* Keys of many lengths, which differ from each other in two bytes at most. */
static size_t make_key(char *key, unsigned int index)
{
	size_t len = 2 + index % (KEY_MAX - 1);

	memset(key, 'k', len);
	key[index / KEY_MAX % len] = (char)(128 + index / (KEY_MAX - 1));
	return len;
}

static size_t value_len(uint64_t stamp)
{
	return stamp % 16 ? stamp % 200 : stamp % VALUE_MAX;
}

/* The stamp tells the key and the value. */
static void put(uint64_t stamp)
{
	char key[KEY_MAX], value[VALUE_MAX];

	memset(value, (int)(stamp % 251), value_len(stamp));
	kcache_store_put(&store, key, make_key(key, stamp % KEYS), value, value_len(stamp),
			 &(struct validity){ .stamp = stamp });
}

/* The stamp of the key's copy; 0 if there is none, UINT64_MAX if it is wrong. */
static uint64_t get(unsigned int index)
{
	char key[KEY_MAX], value[VALUE_MAX];
	size_t key_len = make_key(key, index);
	struct view view;
	uint64_t stamp;

	if (!store_find(&store, key, key_len, &view))
		return 0;
	view_reference(&view);
	stamp = view.copy->validity.stamp;
	memcpy(value, view.copy->bytes + key_len, view.value_len);
	if (!view_holds(&view))
		return 0;
	if (stamp % KEYS != index || view.value_len != value_len(stamp))
		return UINT64_MAX;
	for (size_t i = 0; i < view.value_len; i++)
		if (value[i] != (char)(stamp % 251))
			return UINT64_MAX;
	return stamp;
}

static uint64_t random_stamp(unsigned int *seed, unsigned int index)
{
	return (1 + (uint64_t)rand_r(seed)) * KEYS + index;
}

static unsigned int skewed_index(unsigned int *seed)
{
	return rand_r(seed) % (1 + rand_r(seed) % KEYS);
}

TEST(a_copy_is_the_last_put_or_absent)
{
	for (size_t budget = 4096; budget <= 1 << 20; budget *= 4) {
		uint64_t model[KEYS] = {};
		unsigned int seed = budget;
		long hits = 0;

		ASSERT_EQ(0, kcache_store_init(&store, budget));
		store.seed = budget;
		for (int step = 0; step < 200000; step++) {
			unsigned int index = skewed_index(&seed);
			uint64_t found = get(index);
			char key[KEY_MAX];

			ASSERT_TRUE(!found || found == model[index]);
			hits += !!found;
			if (step % 50 == 0) {
				kcache_store_put(&store, key, make_key(key, index), NULL, 0, NULL);
				model[index] = 0;
			} else if (!found || step % 5 == 0) {
				model[index] = random_stamp(&seed, index);
				put(model[index]);
			}
			ASSERT_LE(store.state->fill, store.log_size);
		}
		EXPECT_LT(budget < 1 << 20 ? 1000 : 190000, hits);
		kcache_store_exit(&store);
	}
}

static void *race(void *seed)
{
	for (int step = 0; step < 500000; step++) {
		unsigned int index = skewed_index(seed) / 8;

		if (get(index) == UINT64_MAX)
			abort();
		if (step % 4 == 0)
			put(random_stamp(seed, index));
	}
	return NULL;
}

TEST(threads_see_only_whole_copies)
{
	unsigned int seeds[] = { 1, 2, 3 };
	pthread_t threads[ARRAY_SIZE(seeds)];

	ASSERT_EQ(0, kcache_store_init(&store, 16384));
	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, race, &seeds[i]));
	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		pthread_join(threads[i], NULL);
	EXPECT_TRUE(store.state->lapped);
}

/* Any cache line that they wrote would be shared. */
TEST(reading_marked_copies_writes_nothing)
{
	ASSERT_EQ(0, kcache_store_init(&store, 1 << 20));
	for (unsigned int index = 0; index < KEYS; index++) {
		put(KEYS + index);
		get(index);
	}
	ASSERT_EQ(0, mprotect(store.state, store.mapping_size, PROT_READ));
	for (unsigned int index = 0; index < KEYS; index++)
		ASSERT_EQ(KEYS + index, get(index));
}

TEST(a_fork_frees_a_locked_store)
{
	int status;

	ASSERT_EQ(0, kcache_store_init(&store, 16384));
	put(KEYS + 1);
	store.state->locked = true;
	if (!fork()) {
		put(KEYS + 2);
		_exit(get(1) || get(2) != KEYS + 2);
	}
	ASSERT_LT(0, wait(&status));
	EXPECT_EQ(0, status);
	EXPECT_EQ(KEYS + 1, get(1));
}

TEST_HARNESS_MAIN
