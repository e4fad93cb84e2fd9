#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck source=selftests/tap.sh
. tap.sh
set -e

if [ ! -x django-python/bin/python ]; then
	skip 'redis-py and Django' 'they come from conda-forge, which needs micromamba'
	finish
fi
echo s3cret >password
kcache-server --port 6400 --password-file password &
eventually test -S /run/kcache/default.sock
exec django-python/bin/python test_clients.py
