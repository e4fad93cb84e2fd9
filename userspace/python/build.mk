# SPDX-License-Identifier: MIT

TEST_PACKAGES += python3-dev python3-pip

# pip builds the module. These objects exist only for the warnings and the static checks.
python-native_SRCS := userspace/python/native.c
python-native_CFLAGS = -isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
$(eval $(call objects,python-native))

PYTHON ?= /usr/bin/python3

# The module as pip installs it, for the tests.
$(BUILD)/python-site: $(wildcard userspace/python/*.* userspace/python/kcache/*.py* userspace/lib/*.[ch]) \
		uapi/linux/kcache.h
	$(call say,PIP,$@)
	$(Q)rm -rf $@ && CFLAGS='-Wall -Wextra $(WERROR)' PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pip install \
		--quiet --no-index --root-user-action ignore --target $@ ./userspace/python
