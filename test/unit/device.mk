test/unit/device/%.o: FOLDER_CPPFLAGS = $(CMOCKA_CFLAGS) -I$(top_srcdir)/test

check_PROGRAMS += test/unit/device/rcache test/unit/device/rcache_hits
test_unit_device_rcache_LDADD = libourib.a $(CMOCKA_LIBS)
test_unit_device_rcache_hits_LDADD = libourib.a
export OURIB_TEST_CFLAGS = $(CFLAGS) $(INSTRUMENT_FLAGS)
TESTS += test/unit/device/rcache test/unit/device/rcache_cost.sh
EXTRA_DIST += test/unit/device/rcache_cost.sh

check_PROGRAMS += test/unit/device/tools
test_unit_device_tools_LDADD = libourib-tools.a $(OURIB_LIBS) $(CMOCKA_LIBS)
TESTS += test/unit/device/tools

check_PROGRAMS += test/unit/device/ports
test_unit_device_ports_SOURCES = \
	test/unit/device/fixture.c test/unit/device/fixture.h \
	test/unit/device/health.c \
	test/unit/device/locality.c \
	test/unit/device/ports.c
test_unit_device_ports_LDADD = libourib.a $(SIM_LIBS) $(OURIB_LIBS) $(CMOCKA_LIBS)
TESTS += test/unit/device/ports
