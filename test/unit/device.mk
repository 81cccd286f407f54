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
