libourib_a_SOURCES += \
	src/rcache/index.c src/rcache/index.h \
	src/rcache/rcache.c src/rcache/rcache.h \
	src/rcache/stale.c src/rcache/stale.h
