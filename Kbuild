# SPDX-License-Identifier: GPL-2.0
#
# KCACHE_DEBUG=1 adds the checks of kmod/debug.h; KCACHE_KCOV=1 instruments for KCOV.

obj-m := kcache.o

kcache-y := $(addprefix kmod/, \
	adaptive.o append.o blob.o booking.o buffer.o cache.o compact.o counter.o cycle.o \
	deadline.o device.o evict.o expires.o feed.o flush.o intake.o ioctl.o key.o lazyfree.o lease.o \
	main.o memory.o op.o place.o rank.o read.o reclaim.o registry.o rename.o replica.o room.o \
	scan.o segment.o settings.o shrinker.o slab.o stamps.o stats.o store.o sysfs.o \
	table.o ttl.o value.o write.o)

ccflags-y := -I$(src) -I$(src)/uapi -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'

ifeq ($(KCACHE_DEBUG),1)
kcache-y += kmod/debug.o
ccflags-y += -DCONFIG_KCACHE_DEBUG
endif

ifeq ($(KCACHE_KCOV),1)
KCOV_INSTRUMENT := y
endif
