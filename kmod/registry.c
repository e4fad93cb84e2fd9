// SPDX-License-Identifier: GPL-2.0
/* The caches that exist, each a device of the class "kcache". */

#include <linux/idr.h>
#include <linux/module.h>

#include "device.h"
#include "registry.h"
#include "sysfs.h"

#define DEFAULT_NAME	"default"
#define CACHES_MAX	256
#define MINORS		(MINORMASK + 1)

static dev_t first_dev;

/* Protects the next two, and makes a name free only once its node is gone. */
static DEFINE_MUTEX(registry_lock);
static DEFINE_IDR(caches);
static unsigned int nr_caches;

static struct class kcache_class = {
	.name = "kcache",
};

static char *cache_devnode(kcache_devnode_const struct device *dev, umode_t *mode, kuid_t *uid,
			   kgid_t *gid)
{
	const struct kcache *cache = container_of(dev, struct kcache, dev);

	if (mode)
		*mode = cache->owner.mode;
	if (uid)
		*uid = cache->owner.uid;
	if (gid)
		*gid = cache->owner.gid;
	return kasprintf(GFP_KERNEL, "kcache/%s", cache->name);
}

static void cache_release(struct device *dev)
{
	kcache_free(container_of(dev, struct kcache, dev));
}

static const struct device_type cache_type = {
	.groups = kcache_sysfs_groups,
	.devnode = cache_devnode,
	.release = cache_release,
};

static struct kcache *find(const char *name)
{
	struct kcache *cache;
	int minor;

	lockdep_assert_held(&registry_lock);

	idr_for_each_entry(&caches, cache, minor)
		if (!strcmp(cache->name, name))
			return cache;
	return NULL;
}

static int add(struct kcache *cache)
{
	int minor, err;

	lockdep_assert_held(&registry_lock);

	if (find(cache->name))
		return -EEXIST;
	if (nr_caches == CACHES_MAX)
		return -EMFILE;
	/* Cyclic, so that a node left in some container does not lead to another's cache. */
	minor = idr_alloc_cyclic(&caches, cache, 0, MINORS, GFP_KERNEL);
	if (minor < 0)
		return minor;

	cache->dev.devt = first_dev + minor;
	err = dev_set_name(&cache->dev, "%s", cache->name) ?:
	      cdev_device_add(&cache->cdev, &cache->dev);
	if (err)
		idr_remove(&caches, minor);
	else
		nr_caches++;
	return err;
}

static void withdraw(struct kcache *cache)
{
	lockdep_assert_held(&registry_lock);

	idr_remove(&caches, MINOR(cache->dev.devt));
	nr_caches--;
	cdev_device_del(&cache->cdev, &cache->dev);
}

static void retire(struct kcache *cache)
{
	kcache_kill(cache);
	put_device(&cache->dev);
}

/* An empty @maxmemory or @policy leaves the default. The node appears with both in force. */
int kcache_create(const char *name, const struct kcache_owner *owner, const char *maxmemory,
		  const char *policy)
{
	struct kcache *cache = kcache_alloc(name);
	int err = 0;

	if (IS_ERR(cache))
		return PTR_ERR(cache);
	cache->owner = *owner;
	device_initialize(&cache->dev);
	cache->dev.class = &kcache_class;
	cache->dev.type = &cache_type;
	device_set_pm_not_required(&cache->dev);
	cdev_init(&cache->cdev, &kcache_fops);
	cache->cdev.owner = THIS_MODULE;

	if (*maxmemory)
		err = kcache_setting_store(cache, KCACHE_MAXMEMORY, maxmemory);
	if (!err && *policy)
		err = kcache_setting_store(cache, KCACHE_MAXMEMORY_POLICY, policy);
	if (!err) {
		mutex_lock(&registry_lock);
		err = add(cache);
		mutex_unlock(&registry_lock);
	}
	if (err)
		retire(cache);
	return err;
}

int kcache_destroy(const char *name)
{
	struct kcache *cache;

	if (!strcmp(name, DEFAULT_NAME))
		return -EBUSY;
	mutex_lock(&registry_lock);
	cache = find(name);
	if (cache)
		withdraw(cache);
	mutex_unlock(&registry_lock);
	if (!cache)
		return -ENOENT;
	retire(cache);
	return 0;
}

int __init kcache_create_default(void)
{
	const struct kcache_owner root = { GLOBAL_ROOT_UID, GLOBAL_ROOT_GID, 0600 };

	return kcache_create(DEFAULT_NAME, &root, "", "");
}

int __init kcache_registry_init(void)
{
	int err = alloc_chrdev_region(&first_dev, 0, MINORS, "kcache");

	if (err)
		return err;
	err = class_register(&kcache_class);
	if (err)
		unregister_chrdev_region(first_dev, MINORS);
	return err;
}

/* No file is open, or the module would not be unloading. */
void kcache_registry_exit(void)
{
	struct kcache *cache;
	int minor;

	mutex_lock(&registry_lock);
	idr_for_each_entry(&caches, cache, minor) {
		withdraw(cache);
		retire(cache);
	}
	mutex_unlock(&registry_lock);

	idr_destroy(&caches);
	class_unregister(&kcache_class);
	unregister_chrdev_region(first_dev, MINORS);
}
