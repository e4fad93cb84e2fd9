// SPDX-License-Identifier: MIT
#include "store.h"

#include <errno.h>
#include <stdlib.h>

#include "number.h"
#include "watch.h"

#define RETRY_MS	1000
/* A full cache stops short of its limit by its reserve, and by less than one slab. */
#define FULL_MARGIN	(128U << 10)

static bool may_be_full = true;
/* used_memory_dataset when a write was last refused. */
static uint64_t refused_at = UINT64_MAX;

static void take_note(const struct kcache_op *ops, size_t count)
{
	bool refused = false;

	for (size_t i = 0; i < count; i++)
		refused |= ops[i].reply.result == -ENOSPC;
	if (refused)
		may_be_full = !kcache_stat(server.cache, "used_memory_dataset", &refused_at);
	watch_notice(ops, count);
}

void store_submit(struct kcache_op *ops, size_t count)
{
	if (count == 1) {
		kcache_exec(server.cache, ops);
	} else {
		int err = kcache_submit(server.cache, ops, count);

		for (size_t i = 0; err && i < count; i++)
			ops[i].reply.result = err;
	}
	take_note(ops, count);
}

int store_exec(struct kcache_op *op)
{
	store_submit(op, 1);
	return op->reply.result;
}

int store_exec_alloc(struct kcache_op *op, char **value)
{
	void *bytes;

	kcache_exec_alloc(server.cache, op, &bytes);
	take_note(op, 1);
	*value = bytes;
	return op->reply.result;
}

/* 0 if it cannot be read. */
static uint64_t counter(const char *name)
{
	uint64_t value = 0;

	kcache_stat(server.cache, name, &value);
	return value;
}

static bool check_full(void)
{
	char policy[64], limit_text[64];
	uint64_t limit, used;

	if (kcache_config_get(server.cache, "maxmemory", limit_text, sizeof(limit_text)) < 0 ||
	    kcache_config_get(server.cache, "maxmemory_policy", policy, sizeof(policy)) < 0 ||
	    parse_u64(limit_text, &limit) || !limit)
		return false;
	if (!strncmp(policy, "allkeys", 7) ||
	    (!strncmp(policy, "volatile", 8) && counter("expires")))
		return false;
	used = counter("used_memory");
	limit += counter("lazyfree_pending_bytes");
	/* Near the limit, slabs may have room: it takes a refusal, and no delete since, to tell. */
	return used > limit ||
	       (used + FULL_MARGIN > limit && counter("used_memory_dataset") >= refused_at);
}

bool store_is_full(void)
{
	may_be_full = may_be_full && check_full();
	return may_be_full;
}

void store_reconsider(void)
{
	may_be_full = true;
	refused_at = UINT64_MAX;
}

void item_free(struct item *item)
{
	free(item->data);
	*item = (struct item){ .deadline = KCACHE_NO_TTL };
}

int item_load(struct item *item, unsigned int db, struct resp_str key, uint32_t flags)
{
	struct kcache_op op;
	int result;

	item_free(item);
	kcache_prep_db(db, &op, KCACHE_OP_GET, key.ptr, key.len);
	op.flags = flags | KCACHE_F_ABSTIME;
	result = store_exec_alloc(&op, &item->data);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	item->len = result;
	item->version = op.reply.version;
	item->deadline = op.reply.ttl_ms;
	return 0;
}

static int exec_at_version(struct kcache_op *op, uint64_t *version)
{
	op->flags |= KCACHE_F_IF_VERSION;
	op->version = *version;
	if (store_exec(op) == -ENOENT)
		op->reply.result = -ECANCELED;
	if (!op->reply.result || op->reply.result == -ECANCELED)
		*version = op->reply.version;
	return op->reply.result;
}

int store_replace(unsigned int db, struct resp_str key, uint64_t *version, struct resp_str value,
		  struct expiry expiry)
{
	struct kcache_op op;

	kcache_prep_db(db, &op, KCACHE_OP_SET, key.ptr, key.len);
	op_set_value(&op, value, expiry);
	return exec_at_version(&op, version);
}

int store_remove(unsigned int db, struct resp_str key, uint64_t *version)
{
	struct kcache_op op;

	if (!*version)
		return 0;
	kcache_prep_db(db, &op, KCACHE_OP_DEL, key.ptr, key.len);
	op.flags = server.lazy_user_del ? KCACHE_F_ASYNC : 0;
	return exec_at_version(&op, version);
}

int store_restore(unsigned int db, struct resp_str key, uint64_t *version, const struct item *item)
{
	if (!item->version)
		return store_remove(db, key, version);
	return store_replace(db, key, version, item_value(item), item_expiry(item));
}

bool keep_trying(int *result, int64_t *give_up_ms)
{
	if (*result != -ECANCELED)
		return false;
	if (!*give_up_ms)
		*give_up_ms = monotonic_ms() + RETRY_MS;
	else if (monotonic_ms() > *give_up_ms)
		*result = -EAGAIN;
	return *result == -ECANCELED;
}

bool store_is_replica(void)
{
	char role[16];

	return kcache_config_get(server.cache, "role", role, sizeof(role)) > 0 &&
	       !strcmp(role, "replica");
}

bool next_report_line(char **lines, char **name, char **rest)
{
	*rest = strsep(lines, "\n");
	*name = strsep(rest, " ");
	return *rest;
}
