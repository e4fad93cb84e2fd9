/* SPDX-License-Identifier: GPL-2.0 */
/* Values that check themselves: a reader can tell one that is torn, cut short or somebody else's. */
#ifndef STRESS_SEALED_H
#define STRESS_SEALED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The start of a value. The other bytes follow from @id. */
struct seal {
	uint32_t len;
	uint32_t owner;
	uint64_t id;
};

#define SEALED_MIN	sizeof(struct seal)

void seal(void *value, size_t len, uint32_t owner, uint64_t id);
/* Also true of several of @owner's values end to end, which is what appending them makes. */
bool is_sealed(const void *value, size_t len, uint32_t owner);

#endif
