// SPDX-License-Identifier: GPL-2.0
/* kcache: the cache that the processes of one host share without a daemon. */

#include <linux/module.h>

#include "adaptive.h"
#include "buffer.h"
#include "device.h"
#include "registry.h"
#include "sysfs.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

/* Deadlines and counters are loaded and stored in one piece. */
static_assert(BITS_PER_LONG == 64, "kcache needs a 64-bit kernel");

struct srcu_struct kcache_srcu;
struct workqueue_struct *kcache_wq __ro_after_init;

static int __init kcache_init(void)
{
	int err = kcache_memory_module_init();

	if (err)
		return err;
	kcache_slab_module_init();
	kcache_adaptive_module_init();
	kcache_sysfs_module_init();

	err = init_srcu_struct(&kcache_srcu);
	if (err)
		return err;
	err = kcache_buffer_module_init();
	if (err)
		goto cleanup_srcu;
	err = -ENOMEM;
	kcache_wq = alloc_workqueue("kcache", WQ_UNBOUND, 0);
	if (!kcache_wq)
		goto exit_buffers;
	err = kcache_registry_init();
	if (err)
		goto destroy_wq;
	err = misc_register(&kcache_control);
	if (err)
		goto exit_registry;
	/* Last, since an open file could not be taken back if a later step failed. */
	err = kcache_create_default();
	if (err)
		goto deregister_control;
	return 0;

deregister_control:
	misc_deregister(&kcache_control);
exit_registry:
	kcache_registry_exit();
destroy_wq:
	destroy_workqueue(kcache_wq);
exit_buffers:
	kcache_buffer_module_exit();
cleanup_srcu:
	cleanup_srcu_struct(&kcache_srcu);
	return err;
}

static void __exit kcache_exit(void)
{
	misc_deregister(&kcache_control);
	kcache_registry_exit();
	destroy_workqueue(kcache_wq);
	kcache_buffer_module_exit();
	cleanup_srcu_struct(&kcache_srcu);
	kcache_debug_exit();
}

module_init(kcache_init);
module_exit(kcache_exit);

MODULE_DESCRIPTION("A key-value cache that the processes of one host share");
MODULE_LICENSE("GPL");
