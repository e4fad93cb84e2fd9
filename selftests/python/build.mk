# SPDX-License-Identifier: GPL-2.0

# The module, on the system's Python.
GUEST_TESTS += selftests/python/module.sh
selftests/python/module.sh_KERNELS := 6.12
selftests/python/module.sh_COPY := $(BUILD)/python-site selftests/python/test_module.py selftests/python/tap.py
selftests/python/module.sh_SHARE := /usr/bin/python3 $(wildcard $(subst /bin/,/lib/,$(realpath /usr/bin/python3)))

# The backend, on a current Django. Debian's is too old; without micromamba the test is skipped.
DJANGO_FILES := $(BUILD)/python-site $(addprefix selftests/python/,django_site.py test_django.py tap.py)
GUEST_TESTS += selftests/python/django.sh
selftests/python/django.sh_KERNELS := 6.12
selftests/python/django.sh_COPY := $(DJANGO_FILES) $(BUILD)/django-python

$(BUILD)/django-python: selftests/python/make-django-python
	$(call say,CONDA,$@)
	$(Q)$< $@

# Instructions a call, beside Django's Redis backend.
.PHONY: django-timing
django-timing: $(BUILD)/python-site $(BUILD)/django-python
	@scripts/need-packages redis-server
	@$(VM_RUN) --count --timeout 900 $(addprefix --copy ,$^ selftests/python/timing.py) \
		--copy "$$(command -v redis-server)" -- \
		env PYTHONPATH=python-site django-python/bin/python timing.py
