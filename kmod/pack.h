/* SPDX-License-Identifier: GPL-2.0 */
/* Gets that share one buffer, so that many small values leave in one copy. */
#ifndef _KCACHE_PACK_H
#define _KCACHE_PACK_H

#include "buffer.h"

/**
 * struct kcache_pack - A run of %KCACHE_F_PACKED gets
 * @buf: The buffer that they name.
 * @used: The bytes of it that they have been given.
 * @nr_staged: The last so many of those are still in @staged.
 * @staged: %KCACHE_BUFFER_MAX bytes, or NULL before the first such get.
 */
struct kcache_pack {
	u64 buf;
	u32 used;
	u32 nr_staged;
	u8 *staged;
};

/* Returns false after a fault. */
static inline bool kcache_pack_flush(struct kcache_pack *pack)
{
	u32 len = pack->nr_staged;

	pack->nr_staged = 0;
	return !len ||
	       !copy_to_user(u64_to_user_ptr(pack->buf + pack->used - len), pack->staged, len);
}

/* Narrow the buffer of @op to what the gets before it have left. Returns false after a fault. */
static __always_inline bool kcache_pack_enter(struct kcache_pack *pack, struct kcache_op *op)
{
	if (unlikely(op->buf != pack->buf)) {
		if (!kcache_pack_flush(pack))
			return false;
		pack->buf = op->buf;
		pack->used = 0;
	}
	op->reply.number = pack->used;
	op->buf += pack->used;
	op->buf_len -= min(op->buf_len, pack->used);
	return true;
}

#endif /* _KCACHE_PACK_H */
