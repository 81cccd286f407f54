# SPDX-License-Identifier: BSD-3-Clause
libourib_a_SOURCES += \
	src/btl/rma/atomics.c src/btl/rma/atomics.h \
	src/btl/rma/bounce.c src/btl/rma/bounce.h \
	src/btl/rma/detour.c src/btl/rma/detour.h \
	src/btl/rma/direct.c src/btl/rma/direct.h \
	src/btl/rma/gpu.c src/btl/rma/gpu.h \
	src/btl/rma/loopback.c src/btl/rma/loopback.h \
	src/btl/rma/rma.c src/btl/rma/rma.h \
	src/btl/rma/stripes.c src/btl/rma/stripes.h \
	src/btl/rma/transfer.h \
	src/btl/rma/whole.h
