libourib_a_SOURCES += \
	src/device/address.h \
	src/device/names.c src/device/names.h \
	src/device/port.h
