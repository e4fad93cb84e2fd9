// SPDX-License-Identifier: MIT
/* The feed of changes. */
#include <stdalign.h>
#include <unistd.h>

#include "internal.h"

int kcache_subscribe(struct kcache *cache, const void *prefix, size_t prefix_len,
		     uint32_t causes, uint32_t databases, size_t ring_size)
{
	struct kcache_subscription subscription = {
		.prefix = (uintptr_t)prefix,
		.prefix_len = kcache_clamp_len(prefix_len),
		.causes = causes,
		.databases = databases,
		.ring_size = kcache_clamp_len(ring_size),
	};

	return device_call(cache->fd, KCACHE_IOC_SUBSCRIBE, &subscription);
}

int kcache_read_events(struct kcache *cache, kcache_event_fn *visit, void *arg)
{
	alignas(uint64_t) char events[4 * KCACHE_EVENT_MAX];
	ssize_t len = read(cache->fd, events, sizeof(events));
	int stop = 0;

	if (len < 0)
		return -errno;
	for (ssize_t at = 0; at < len && !stop;) {
		const struct kcache_event *event = (const void *)(events + at);

		stop = visit(event, arg);
		at += event->size;
	}
	return stop;
}
