/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_COUNTER_H
#define _KCACHE_COUNTER_H

#include "entry.h"

int kcache_counter_parse(struct kcache_entry *entry, s64 *value);

#endif /* _KCACHE_COUNTER_H */
