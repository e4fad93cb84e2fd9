// SPDX-License-Identifier: GPL-2.0
/*
 * Locks that die with their holder.
 *
 * A client opens a lock by name and gets a file. That file is what holds the lock,
 * as with flock(), so the kernel's own count of its descriptors tells when the last
 * holder has gone. Nothing here sleeps: a client waits in poll() and then tries
 * again, so a stopped waiter is never handed the lock.
 *
 * Locks share nothing with keys. Their memory is charged to the opener's cgroup, as
 * that of file locks is, so a full cache neither refuses nor evicts them.
 */

#include <linux/anon_inodes.h>
#include <linux/fdtable.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "compat.h"
#include "dev.h"

/**
 * struct kcache_lock - A name that at least one file has open
 * @node: In the cache's tree.
 * @cache: The cache.
 * @files: The files.
 * @holder: The file that took the lock last, or NULL if it has let go.
 * @deadline: When the holder's time is up, or KTIME_MAX.
 * @timer: Wakes the waiters at @deadline.
 * @wait: Where they poll.
 * @db: The database.
 * @name_len: The length of @name.
 * @name: The name.
 */
struct kcache_lock {
	struct rb_node node;
	struct kcache *cache;
	struct list_head files;
	struct kcache_lock_file *holder;
	ktime_t deadline;
	struct hrtimer timer;
	wait_queue_head_t wait;
	u32 db;
	u32 name_len;
	u8 name[];
};

/**
 * struct kcache_lock_file - A file that holds a lock, or may ask for it
 * @node: On the lock's list.
 * @lock: The lock.
 * @token: The fencing token of the file's last grant.
 * @caller: Who opened the file, or took the lock through it.
 */
struct kcache_lock_file {
	struct list_head node;
	struct kcache_lock *lock;
	u64 token;
	struct kcache_caller caller;
};

static const struct file_operations lock_fops;

/*
 * A fencing token is a time in nanoseconds, on a clock that neither a reload of the
 * module nor a reboot sets back: the time since boot, plus the date of the boot. The
 * wall clock may have been stepped since, so that date is read from what the kernel
 * stamped while booting: the root of the anonymous files' file system, which nobody can
 * reach. Their shared inode would not do, since KVM and others update its times. If the
 * kernel did not know the date then, the wall clock has to do.
 */
static u64 next_fencing_token(const struct file *file)
{
	static atomic64_t last_token;
	time64_t booted = kcache_inode_mtime(d_inode(file_inode(file)->i_sb->s_root));
	s64 now, last = atomic64_read(&last_token);

	if (booted > mktime64(2020, 1, 1, 0, 0, 0))
		now = booted * NSEC_PER_SEC + ktime_get_boottime_ns();
	else
		now = ktime_get_real_ns();
	while (!atomic64_try_cmpxchg(&last_token, &last, max(now, last + 1)))
		;
	return max(now, last + 1);
}

static struct kcache_lock_file *lock_holder(const struct kcache_lock *lock)
{
	lockdep_assert_held(&lock->cache->locks.lock);

	return ktime_get_boottime() < lock->deadline ? lock->holder : NULL;
}

static enum hrtimer_restart lock_time_out(struct hrtimer *timer)
{
	wake_up_all(&container_of(timer, struct kcache_lock, timer)->wait);
	return HRTIMER_NORESTART;
}

/* A timer that is left from an earlier hold only wakes the waiters in vain. */
static void lock_hold_for(struct kcache_lock *lock, s64 hold_ms)
{
	lock->deadline = KTIME_MAX;
	if (hold_ms == KCACHE_NO_TTL || hold_ms >= KTIME_MAX / NSEC_PER_MSEC / 2)
		return;
	lock->deadline = ktime_add_ms(ktime_get_boottime(), hold_ms);
	hrtimer_start(&lock->timer, lock->deadline, HRTIMER_MODE_ABS);
}

static void lock_let_go(struct kcache_lock *lock)
{
	WRITE_ONCE(lock->holder, NULL);
	wake_up_all(&lock->wait);
}

static int lock_take(struct file *file, const struct kcache_lock_op *op)
{
	struct kcache_lock_file *own = file->private_data, *holder = lock_holder(own->lock);

	if (holder == own)
		return -EDEADLK;
	if (holder && !(op->flags & KCACHE_LOCK_F_ASYNC) && holder->caller.thread == task_pid(current))
		return -EDEADLK;
	if (holder)
		return -EAGAIN;
	WRITE_ONCE(own->lock->holder, own);
	own->token = next_fencing_token(file);
	kcache_caller_record(&own->caller);
	lock_hold_for(own->lock, op->hold_ms);
	return 0;
}

static int lock_act(struct file *file, struct kcache_lock_op *op)
{
	struct kcache_lock_file *own = file->private_data;
	struct kcache_lock *lock = own->lock;

	if (kcache_is(lock->cache, KCACHE_STATE_DEAD))
		return -ENODEV;
	if (op->action == KCACHE_LOCK_TAKE)
		return lock_take(file, op);
	if (lock_holder(lock) != own)
		return -ENOLCK;

	if (op->action == KCACHE_LOCK_RENEW)
		lock_hold_for(lock, op->hold_ms);
	else if (op->action == KCACHE_LOCK_RELEASE)
		lock_let_go(lock);
	else if (lock->deadline == KTIME_MAX)
		op->hold_ms = KCACHE_NO_TTL;
	else
		op->hold_ms = max_t(s64, ktime_ms_delta(lock->deadline, ktime_get_boottime()), 0);
	return 0;
}

static int lock_op_check(const struct kcache_lock_op *op)
{
	u32 allowed_flags = op->action == KCACHE_LOCK_TAKE ? KCACHE_LOCK_F_ASYNC : 0;

	if (op->flags & ~allowed_flags)
		return -EINVAL;
	switch (op->action) {
	case KCACHE_LOCK_TAKE:
	case KCACHE_LOCK_RENEW:
		if (op->hold_ms <= 0 && op->hold_ms != KCACHE_NO_TTL)
			return -ETIME;
		return op->hold_ms > KCACHE_TTL_MAX ? -ERANGE : 0;
	case KCACHE_LOCK_QUERY:
	case KCACHE_LOCK_RELEASE:
		return op->hold_ms ? -EINVAL : 0;
	default:
		return -EOPNOTSUPP;
	}
}

/*
 * A descriptor that survives exec has been handed on to make the caller a holder. One
 * that came only with a fork has not, and the child may well wait for its parent.
 */
static int is_inherited_holder(const void *lock, struct file *file, unsigned int fd)
{
	return file->f_op == &lock_fops &&
	       file->private_data == READ_ONCE(((const struct kcache_lock *)lock)->holder) &&
	       !test_bit(fd, files_fdtable(current->files)->close_on_exec);
}

static long lock_file_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct kcache_lock_file *own = file->private_data;
	struct kcache_locks *locks = &own->lock->cache->locks;
	void __user *user_op = (void __user *)arg;
	struct kcache_lock_op op;
	int err;

	if (ANY_SIZE(cmd) != ANY_SIZE(KCACHE_IOC_LOCK))
		return -ENOTTY;
	err = kcache_copy_argument(&op, sizeof(op), user_op, _IOC_SIZE(cmd));
	if (!err)
		err = lock_op_check(&op);
	if (err)
		return err;

	spin_lock(&locks->lock);
	err = lock_act(file, &op);
	op.token = own->token;
	spin_unlock(&locks->lock);

	if (err == -EAGAIN && !(op.flags & KCACHE_LOCK_F_ASYNC) &&
	    iterate_fd(current->files, 0, is_inherited_holder, own->lock))
		return -EDEADLK;
	if (err)
		return err;
	return copy_to_user(user_op, &op, sizeof(op)) ? -EFAULT : 0;
}

static __poll_t lock_file_poll(struct file *file, poll_table *wait)
{
	struct kcache_lock_file *own = file->private_data;
	struct kcache *cache = own->lock->cache;
	__poll_t events = 0;

	poll_wait(file, &own->lock->wait, wait);
	spin_lock(&cache->locks.lock);
	if (kcache_is(cache, KCACHE_STATE_DEAD))
		events = EPOLLIN | EPOLLRDNORM | EPOLLHUP;
	else if (!lock_holder(own->lock))
		events = EPOLLIN | EPOLLRDNORM;
	spin_unlock(&cache->locks.lock);
	return events;
}

static void lock_file_free(struct kcache_lock_file *own)
{
	struct kcache_lock *lock = own->lock;
	struct kcache *cache = lock->cache;
	bool was_last;

	spin_lock(&cache->locks.lock);
	if (lock->holder == own)
		lock_let_go(lock);
	list_del(&own->node);
	was_last = list_empty(&lock->files);
	if (was_last) {
		rb_erase(&lock->node, &cache->locks.by_name);
		cache->locks.count--;
	}
	spin_unlock(&cache->locks.lock);

	if (was_last) {
		hrtimer_cancel(&lock->timer);
		kfree(lock);
	}
	kcache_caller_forget(&own->caller);
	kfree(own);
	put_device(&cache->dev);
}

static int lock_file_release(struct inode *inode, struct file *file)
{
	lock_file_free(file->private_data);
	return 0;
}

static const struct file_operations lock_fops = {
	.owner		= THIS_MODULE,
	.release	= lock_file_release,
	.poll		= lock_file_poll,
	.unlocked_ioctl	= lock_file_ioctl,
	.compat_ioctl	= compat_ptr_ioctl,
};

static struct kcache_lock *lock_alloc(struct kcache *cache, const struct kcache_lock_name *request)
{
	struct kcache_lock *lock;

	lock = kzalloc(struct_size(lock, name, request->name_len), GFP_KERNEL_ACCOUNT);
	if (!lock)
		return ERR_PTR(-ENOMEM);
	if (copy_from_user(lock->name, u64_to_user_ptr(request->name), request->name_len)) {
		kfree(lock);
		return ERR_PTR(-EFAULT);
	}
	lock->cache = cache;
	lock->db = request->db;
	lock->name_len = request->name_len;
	INIT_LIST_HEAD(&lock->files);
	init_waitqueue_head(&lock->wait);
	hrtimer_setup(&lock->timer, lock_time_out, CLOCK_BOOTTIME, HRTIMER_MODE_ABS);
	return lock;
}

static int lock_compare(struct rb_node *left_node, const struct rb_node *right_node)
{
	const struct kcache_lock *left = rb_entry(left_node, struct kcache_lock, node);
	const struct kcache_lock *right = rb_entry(right_node, struct kcache_lock, node);

	if (left->db != right->db)
		return left->db - right->db;
	if (left->name_len != right->name_len)
		return left->name_len - right->name_len;
	return memcmp(left->name, right->name, left->name_len);
}

/* Join @own to the lock that has the name of @fresh, which is used for that or freed. */
static int lock_file_attach(struct kcache_lock_file *own, struct kcache_lock *fresh)
{
	struct kcache_locks *locks = &fresh->cache->locks;
	struct kcache_lock *lock = NULL;
	struct rb_node *known;

	spin_lock(&locks->lock);
	known = rb_find_add(&fresh->node, &locks->by_name, lock_compare);
	if (known) {
		lock = rb_entry(known, struct kcache_lock, node);
	} else if (locks->count < KCACHE_LOCKS_MAX) {
		lock = fresh;
		locks->count++;
	} else {
		rb_erase(&fresh->node, &locks->by_name);
	}
	if (lock)
		list_add_tail(&own->node, &lock->files);
	own->lock = lock;
	spin_unlock(&locks->lock);

	if (lock != fresh)
		kfree(fresh);
	return lock ? 0 : -EUSERS;
}

/* @request has been checked. Returns a descriptor. */
int kcache_lock_open(struct kcache *cache, const struct kcache_lock_name *request)
{
	struct kcache_lock_file *own = kzalloc(sizeof(*own), GFP_KERNEL_ACCOUNT);
	struct kcache_lock *fresh;
	int ret;

	if (!own)
		return -ENOMEM;
	kcache_caller_record(&own->caller);
	fresh = lock_alloc(cache, request);
	ret = IS_ERR(fresh) ? PTR_ERR(fresh) : lock_file_attach(own, fresh);
	if (ret) {
		kcache_caller_forget(&own->caller);
		kfree(own);
		return ret;
	}
	get_device(&cache->dev);
	ret = anon_inode_getfd("[kcache-lock]", &lock_fops, own, O_RDONLY | O_CLOEXEC);
	if (ret < 0)
		lock_file_free(own);
	return ret;
}

/* The cache has been destroyed: let the waiters find that out. */
void kcache_locks_hang_up(struct kcache *cache)
{
	struct rb_node *node;

	spin_lock(&cache->locks.lock);
	for (node = rb_first(&cache->locks.by_name); node; node = rb_next(node))
		wake_up_all(&rb_entry(node, struct kcache_lock, node)->wait);
	spin_unlock(&cache->locks.lock);
}

/* Returns false once @claims is full. Whoever has a held lock open is taken to await it. */
static bool lock_list(const struct kcache_lock *lock, struct kcache_claims *claims)
{
	const struct kcache_lock_file *holder = lock_holder(lock), *file;

	if (!holder)
		return true;
	if (!kcache_claims_add(claims, &holder->caller, lock->db, lock->name, lock->name_len,
			       KCACHE_CLAIM_LOCK))
		return false;
	list_for_each_entry(file, &lock->files, node)
		if (file != holder &&
		    !kcache_claims_add(claims, &file->caller, lock->db, lock->name, lock->name_len,
				       KCACHE_CLAIM_LOCK | KCACHE_CLAIM_WAITING))
			return false;
	return true;
}

void kcache_locks_list(struct kcache *cache, struct kcache_claims *claims)
{
	struct rb_node *node;

	spin_lock(&cache->locks.lock);
	node = rb_first(&cache->locks.by_name);
	while (node && lock_list(rb_entry(node, struct kcache_lock, node), claims))
		node = rb_next(node);
	spin_unlock(&cache->locks.lock);
}
