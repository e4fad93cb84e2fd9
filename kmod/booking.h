/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_BOOKING_H
#define _KCACHE_BOOKING_H

#include "room.h"

int kcache_room_book(struct kcache_room *room, size_t len);
void kcache_room_unbook(struct kcache_room *room);

/* Show those who wait for their turn that this write has not stalled. */
static inline void kcache_room_progress(struct kcache_room *room)
{
	if (room->booked)
		WRITE_ONCE(room->cache->memory.progress, jiffies);
}

#endif /* _KCACHE_BOOKING_H */
