// SPDX-License-Identifier: MIT
#include "util/clock.h"
#include "store.h"

#include <errno.h>
#include <stdlib.h>

#include "overlay/overlay.h"
#include "watch.h"

#define RETRY_MS 1000
/* For how long a cache that was within its limit is taken to be so. Asking costs more than a script. */
#define WITHIN_LIMIT_MS 1000

static int64_t within_limit_until;

void store_submit(struct kcache_op *ops, size_t count)
{
	int err;

	if (count == 1 || overlay_is_open) {
		for (size_t i = 0; i < count; i++)
			store_exec(&ops[i]);
		return;
	}
	err = kcache_submit(server.cache, ops, count);
	for (size_t i = 0; err && i < count; i++)
		ops[i].reply.result = err;
	watch_notice(ops, count);
}

int store_exec(struct kcache_op *op)
{
	int result = overlay_is_open ? overlay_exec(op) : kcache_exec(server.cache, op);

	watch_notice(op, 1);
	return result;
}

/* A key keeps its size in the overlay, so a stat tells how much room its value needs. */
static void *overlay_exec_alloc(struct kcache_op *op)
{
	struct resp_str key = op_key(op);
	size_t limit = op->flags & KCACHE_F_RANGE ? op->buf_len : SIZE_MAX, len;
	struct kcache_op sized;
	char *bytes;

	kcache_prep_db(op->db, &sized, KCACHE_OP_STAT, key.ptr, key.len);
	sized.flags = KCACHE_F_PEEK;
	len = overlay_exec(&sized) ? 0 : MIN((size_t)sized.reply.size, limit);
	bytes = malloc(len + 1);
	if (!bytes) {
		op->reply.result = overlay_abort(-ENOMEM);
		return NULL;
	}
	sized = *op;
	kcache_op_buf(&sized, bytes, len);
	overlay_exec(&sized);
	op->reply = sized.reply;
	if ((op->reply.result < 0 && !kcache_means_no(op->reply.result)) || op->reply.size < 0) {
		free(bytes);
		return NULL;
	}
	bytes[len] = '\0';
	return bytes;
}

int store_exec_alloc(struct kcache_op *op, char **value)
{
	void *bytes;

	if (overlay_is_open)
		bytes = overlay_exec_alloc(op);
	else
		kcache_exec_alloc(server.cache, op, &bytes);
	watch_notice(op, 1);
	*value = bytes;
	return op->reply.result;
}

void item_free(struct item *item)
{
	free(item->data);
	*item = (struct item){ .deadline = KCACHE_NO_TTL };
}

void item_move(struct item *to, struct item *from)
{
	item_free(to);
	*to = *from;
	from->data = NULL;
	item_free(from);
}

int item_load(struct item *item, unsigned int db, struct resp_str key, uint32_t flags)
{
	struct kcache_op op;
	int result;

	item_free(item);
	kcache_prep_db(db, &op, KCACHE_OP_GET, key.ptr, key.len);
	op.flags = flags | KCACHE_F_ABSTIME | KCACHE_F_MARKS;
	result = store_exec_alloc(&op, &item->data);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	item->len = result;
	item->version = op.reply.version;
	item->deadline = op.reply.ttl_ms;
	item->mark = op.reply.marks & KCACHE_MARK_DISPOSABLE ? KCACHE_F_DISPOSABLE : 0;
	return 0;
}

static int exec_at_version(struct kcache_op *op, uint64_t version)
{
	op->flags |= KCACHE_F_IF_VERSION;
	op->version = version;
	return store_exec(op) == -ENOENT ? -ECANCELED : op->reply.result;
}

int store_replace(unsigned int db, struct resp_str key, uint64_t *version, struct resp_str value,
		  struct expiry expiry)
{
	struct kcache_op op = {};
	int err;

	kcache_prep_db(db, &op, KCACHE_OP_SET, key.ptr, key.len);
	op_set_value(&op, value, expiry);
	err = exec_at_version(&op, *version);
	if (!err)
		*version = op.reply.version;
	return err;
}

int store_remove(unsigned int db, struct resp_str key, uint64_t version)
{
	struct kcache_op op;

	kcache_prep_db(db, &op, KCACHE_OP_DEL, key.ptr, key.len);
	op.flags = server.lazy_user_del ? KCACHE_F_ASYNC : 0;
	return exec_at_version(&op, version);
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

/* Whether the policy has any key to evict. */
static bool can_evict(void)
{
	const char *victims = "keys";
	char policy[32] = "";
	uint64_t count = 0;

	kcache_config_get(server.cache, "maxmemory_policy", policy, sizeof(policy));
	if (!strcmp(policy, "noeviction"))
		return false;
	if (!strncmp(policy, "volatile-", strlen("volatile-")))
		victims = "expires";
	else if (!strncmp(policy, "disposable-", strlen("disposable-")))
		victims = "disposable_keys";
	kcache_stat(server.cache, victims, &count);
	return count;
}

bool store_is_over_limit(int64_t now_ms)
{
	char text[32] = "";
	uint64_t limit, used = 0;

	if (now_ms < within_limit_until)
		return false;
	kcache_config_get(server.cache, "maxmemory", text, sizeof(text));
	kcache_stat(server.cache, "used_memory", &used);
	limit = strtoull(text, NULL, 10);
	if (limit && used > limit)
		return !can_evict();
	within_limit_until = now_ms + WITHIN_LIMIT_MS;
	return false;
}

void store_notice_settings(void)
{
	within_limit_until = 0;
}

bool store_is_replica(void)
{
	char role[16];

	return kcache_config_get(server.cache, "role", role, sizeof(role)) > 0 &&
	       !strcmp(role, "replica");
}
