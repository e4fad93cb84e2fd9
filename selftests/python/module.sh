#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
PYTHONPATH=python-site exec python3 test_module.py
