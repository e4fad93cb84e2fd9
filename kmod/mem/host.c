// SPDX-License-Identifier: GPL-2.0
/*
 * How much memory the host can spare.
 *
 * The page allocator is no guide: it would let the caches have all but its last reserve,
 * and the next page fault of any process would call the OOM killer. Nor is MemAvailable,
 * which includes the caches themselves. Nor is a call of the shrinker, which also comes
 * when a file is read or contiguous pages are wished for.
 *
 * So there are two levels. Under its high watermarks a node is short, and the caches give
 * memory back. They grow only while the host has a margin on top of the most that its
 * watermarks can be boosted to. In between they keep their size, and so do not chase kswapd
 * up and down.
 */

#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/vmstat.h>

#include "compat.h"
#include "host.h"

/* The parts of RAM for the margin, and for page cache and kernel objects that are in use. */
#define MARGIN_SHARE		64
#define PAGE_CACHE_SHARE	32
#define SLAB_SHARE		16
/* The first two need not grow with a large host. */
#define SHARE_MAX_PAGES		((long)(SZ_256M / PAGE_SIZE))

/* A host that can spare this part of its RAM does not run short within a tick. */
#define AMPLE_SHARE		8

/* The last tick in which the host was seen to have that much. */
static unsigned long ample_at = INITIAL_JIFFIES - 1;

/* The zones that kernel memory comes from. */
#define for_each_kernel_zone(zone, nid)					\
	for ((zone) = NODE_DATA(nid)->node_zones;			\
	     (zone) <= NODE_DATA(nid)->node_zones + ZONE_NORMAL; (zone)++)

/* What a low zone keeps for the allocations that can use no other. */
static long lowmem_reserve(const struct zone *zone)
{
	long pages = 0;
	int i;

	for (i = 0; i <= ZONE_NORMAL; i++)
		pages = max(pages, zone->lowmem_reserve[i]);
	return pages;
}

/* As in boost_watermark(), with the default of vm.watermark_boost_factor, which is not exported. */
static unsigned long largest_boost(struct zone *zone, unsigned long high)
{
	if (zone_managed_pages(zone) < 4 * pageblock_nr_pages)
		return 0;
	return max_t(unsigned long, high + high / 2, pageblock_nr_pages);
}

/*
 * The free pages below which a zone is short. A boost of the watermarks is against fragmentation,
 * and costs no key until it would make allocations fail. Those cannot use the atomic reserve either.
 * A cache that is @growing allows for a boost yet to come, as it may have nothing to give back then.
 */
static long zone_floor(struct zone *zone, bool growing)
{
	unsigned long high = READ_ONCE(zone->_watermark[WMARK_HIGH]);
	unsigned long boost = READ_ONCE(zone->watermark_boost);

	if (growing)
		boost = max(boost, largest_boost(zone, high));
	/* These change under the zone's lock, and an old value does no harm. */
	return max(high, boost + data_race(zone->_watermark[WMARK_LOW] + zone->nr_reserved_highatomic));
}

/* The node's free memory over those levels. */
static long node_free_surplus(int nid, bool growing)
{
	struct zone *zone;
	long pages = 0;

	for_each_kernel_zone(zone, nid) {
		long reserve, free;

		if (!managed_zone(zone))
			continue;
		reserve = lowmem_reserve(zone);
		free = zone_page_state(zone, NR_FREE_PAGES) -
		       zone_page_state(zone, NR_FREE_CMA_PAGES);
		if (reserve < zone_managed_pages(zone))
			pages += max(free - reserve, 0L) - zone_floor(zone, growing);
	}
	return pages * PAGE_SIZE;
}

long kcache_node_free_surplus(int nid)
{
	return node_free_surplus(nid, false);
}

/* node_page_state() is not exported. */
static long node_pages(int nid, enum node_stat_item item)
{
	return atomic_long_read(&NODE_DATA(nid)->vm_stat[item]);
}

/* What the kernel can drop at less cost than a cache can evict. */
static long node_droppable(int nid)
{
	long ram = NODE_DATA(nid)->node_present_pages;
	long files = node_pages(nid, NR_ACTIVE_FILE) + node_pages(nid, NR_INACTIVE_FILE) -
		     node_pages(nid, NR_FILE_DIRTY) - node_pages(nid, NR_WRITEBACK) -
		     min(ram / PAGE_CACHE_SHARE, SHARE_MAX_PAGES);
	long objects = node_pages(nid, NR_SLAB_RECLAIMABLE_B) - ram / SLAB_SHARE;

	return (max(files, 0L) + max(objects, 0L)) * PAGE_SIZE;
}

/* The node is short unless this is positive. */
long kcache_node_surplus(int nid)
{
	return node_free_surplus(nid, false) + node_droppable(nid);
}

static long host_surplus(void)
{
	long bytes = 0;
	int nid;

	/* Charges come here, and for_each_node_state() would search a mask of 1,024 bits. */
	for (nid = 0; nid < nr_node_ids; nid++)
		if (node_state(nid, N_MEMORY))
			bytes += node_free_surplus(nid, true) + node_droppable(nid);
	return bytes;
}

static long margin(void)
{
	return min_t(long, totalram_pages() / MARGIN_SHARE, SHARE_MAX_PAGES) * PAGE_SIZE;
}

/*
 * No counter shows the free pages that the CPUs keep, though they can be an eighth of RAM.
 * They can serve as the margin, but no more: a writer on another CPU cannot have them.
 */
static long free_on_cpus(void)
{
	struct zone *zone;
	long pages = 0;
	int nid, cpu;

	for_each_node_state(nid, N_MEMORY) {
		for_each_kernel_zone(zone, nid) {
			if (!managed_zone(zone))
				continue;
			for_each_online_cpu(cpu)
				pages += READ_ONCE(kcache_zone_pcp(zone, cpu)->count);
		}
	}
	return pages * PAGE_SIZE;
}

/* By how much all caches together may grow. */
long kcache_host_spare(void)
{
	return host_surplus() - max(margin() - free_on_cpus(), 0L);
}

/* The counters are ones that all CPUs write, so a host with ample memory is asked once a tick. */
bool kcache_host_can_spare(size_t bytes)
{
	unsigned long now = jiffies;
	long spare;

	if (bytes <= SZ_1M && READ_ONCE(ample_at) == now)
		return true;
	spare = host_surplus() - margin();
	if (spare >= (long)(totalram_pages() / AMPLE_SHARE * PAGE_SIZE))
		WRITE_ONCE(ample_at, now);
	return spare >= (long)bytes || kcache_host_spare() >= (long)bytes;
}
