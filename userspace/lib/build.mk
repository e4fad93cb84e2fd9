# SPDX-License-Identifier: MIT

libkcache_SRCS := $(wildcard userspace/lib/*.c)
libkcache_CFLAGS := -fPIC -fno-plt -fno-semantic-interposition
$(eval $(call objects,libkcache))

LIBRARIES := $(if $(libkcache_SRCS),$(LIBKCACHE) $(LIBKCACHE_SO) $(BUILD)/libkcache.so)

$(LIBKCACHE): $(libkcache_OBJS)

$(LIBKCACHE_SO): $(libkcache_OBJS) userspace/lib/libkcache.map
	$(call say,LD,$@)
	$(Q)$(CC) -shared -pthread $(CFLAGS) $(LDFLAGS) -Wl,-soname,$(@F) -Wl,-z,defs \
		-Wl,--version-script=userspace/lib/libkcache.map -o $@ $(libkcache_OBJS)

$(BUILD)/libkcache.so: $(LIBKCACHE_SO)
	$(Q)ln -sf $(<F) $@
