libourib_a_SOURCES += \
	src/ini/config.h \
	src/ini/settings.h
