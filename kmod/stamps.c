// SPDX-License-Identifier: GPL-2.0
/*
 * The change counters that let a process keep copies of values.
 *
 * A write moves its key's counter while its segment's sequence count is odd, and
 * a read takes the counter together with the value. So no read can return the
 * new value while a copy of the old still passes, and one step is all it takes.
 * A flush has no such cover, and keeps the epoch odd while it lasts.
 *
 * The counters exist only once some process has mapped them.
 */

#include <linux/mm.h>

#include "room.h"
#include "stamps.h"

#define STAMPS_PAGES	DIV_ROUND_UP(KCACHE_STAMPS_SIZE, PAGE_SIZE)

static atomic64_t *counter(const struct kcache *cache, unsigned int stripe)
{
	/* Pairs with create(). */
	struct kcache_vector *stamps = smp_load_acquire(&cache->stamps);

	return stamps ? kcache_vector_at(stamps, stripe * sizeof(atomic64_t)) : NULL;
}

/* Without counters the epoch reads as odd, for which no stamp is given. */
u64 kcache_stamps_read(const struct kcache *cache, unsigned int stripe)
{
	atomic64_t *count = counter(cache, stripe);

	/* Pairs with the full barriers below, so that the table is read after the epoch. */
	return count ? atomic64_read_acquire(count) : 1;
}

void kcache_stamps_bump(struct kcache *cache, u64 hash)
{
	atomic64_t *count = counter(cache, kcache_stripe(hash));

	/* Its full barrier, like those of the next two, pairs with kcache_stamps_read(). */
	if (count)
		atomic64_inc_return(count);
}

/* Void all copies, and allow no new ones until kcache_stamps_resume(). */
void kcache_stamps_suspend(struct kcache *cache)
{
	atomic64_t *epoch = counter(cache, KCACHE_EPOCH);

	lockdep_assert_held(&cache->lock);

	if (epoch)
		atomic64_fetch_or(1, epoch);
}

void kcache_stamps_resume(struct kcache *cache)
{
	atomic64_t *epoch = counter(cache, KCACHE_EPOCH);

	lockdep_assert_held(&cache->lock);

	if (epoch && !kcache_is(cache, KCACHE_DEAD))
		atomic64_inc_return(epoch);
}

static int create(struct kcache_client *client)
{
	struct kcache_room room = kcache_room_for(client);
	struct kcache *cache = client->cache;
	struct kcache_vector *stamps = kcache_room_vector(&room, STAMPS_PAGES);

	if (IS_ERR(stamps))
		return PTR_ERR(stamps);
	spin_lock(&cache->lock);
	/* Pairs with counter(). */
	smp_store_release(&cache->stamps, stamps);
	atomic_inc(&cache->observers);
	if (kcache_is(cache, KCACHE_DEAD))
		kcache_stamps_suspend(cache);
	spin_unlock(&cache->lock);

	/* Let the writers finish that found no counter to move. */
	synchronize_srcu_expedited(&kcache_srcu);
	return 0;
}

int kcache_stamps_mmap(struct kcache_client *client, struct vm_area_struct *vma)
{
	struct kcache *cache = client->cache;
	unsigned int i;
	int err;

	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EACCES;
	if (!(vma->vm_flags & VM_MAYSHARE) || vma->vm_pgoff || vma_pages(vma) != STAMPS_PAGES)
		return -EINVAL;

	if (mutex_lock_killable(&cache->stamps_lock))
		return -EINTR;
	err = cache->stamps ? 0 : create(client);
	mutex_unlock(&cache->stamps_lock);
	if (err)
		return err;

	/* Without VM_MAYWRITE, neither mprotect() nor a debugger can write. */
	vm_flags_mod(vma, VM_DONTEXPAND | VM_DONTDUMP, VM_MAYWRITE | VM_MAYEXEC);
	for (i = 0; !err && i < STAMPS_PAGES; i++)
		err = vm_insert_page(vma, vma->vm_start + i * PAGE_SIZE,
				     virt_to_page(cache->stamps->pages[i]));
	return err;
}
