# SPDX-License-Identifier: BSD-3-Clause
libourib_a_SOURCES += \
	src/mem/accelerator.h \
	src/mem/block.c src/mem/block.h \
	src/mem/budget.c src/mem/budget.h \
	src/mem/entries.c src/mem/entries.h \
	src/mem/gpu_buffers.c src/mem/gpu_buffers.h \
	src/mem/gpu_cache.c src/mem/gpu_cache.h \
	src/mem/index.c src/mem/index.h \
	src/mem/mappings.c src/mem/mappings.h \
	src/mem/memory.c src/mem/memory.h \
	src/mem/neighbours.c src/mem/neighbours.h \
	src/mem/paging.c src/mem/paging.h \
	src/mem/pinned.c src/mem/pinned.h \
	src/mem/rcache.c src/mem/rcache.h \
	src/mem/region.h \
	src/mem/registration.c src/mem/registration.h \
	src/mem/reuse.h \
	src/mem/stale.c src/mem/stale.h \
	src/mem/userfault.c src/mem/userfault.h \
	src/mem/watch.c src/mem/watch.h
