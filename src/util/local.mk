libourib_a_SOURCES += \
	src/util/clock.h \
	src/util/compiler.h \
	src/util/list.h \
	src/util/log.c src/util/log.h \
	src/util/status.c src/util/status.h \
	src/util/text.c src/util/text.h
