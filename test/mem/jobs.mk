# SPDX-License-Identifier: BSD-3-Clause
JOB_TESTS += \
	test/mem/fork-warning.sh \
	test/mem/hooks-replaced.sh \
	test/mem/on-demand-paging.sh \
	test/mem/ranks-share-an-adapter.sh \
	test/mem/replaced-pages.sh \
	test/mem/unpinnable-messages.sh \
	test/mem/unpinnable-windows.sh \
	test/mem/used-once.sh

check_PROGRAMS += test/mem/other_hooks.so
test_mem_other_hooks_so_SOURCES = test/mem/other_hooks.c
test_mem_other_hooks_so_CFLAGS = $(sim_plain_flags)
test_mem_other_hooks_so_LDFLAGS = -shared

check_PROGRAMS += test/mem/without_userfaultfd
