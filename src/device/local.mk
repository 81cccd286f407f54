libourib_a_SOURCES += \
	src/device/address.c src/device/address.h \
	src/device/filter.c src/device/filter.h \
	src/device/finding.c src/device/finding.h \
	src/device/health.c src/device/health.h \
	src/device/limits.c src/device/limits.h \
	src/device/locality.c src/device/locality.h \
	src/device/memory.c src/device/memory.h \
	src/device/names.c src/device/names.h \
	src/device/port.c src/device/port.h \
	src/device/siw.c src/device/siw.h \
	src/device/survey.c src/device/survey.h \
	src/device/sysfs.c src/device/sysfs.h
