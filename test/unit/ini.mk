check_PROGRAMS += test/unit/ini-test
test_unit_ini_test_SOURCES = \
	test/unit/ini/cases.c \
	test/unit/ini/config.c \
	test/unit/ini/fixture.c test/unit/ini/fixture.h \
	test/unit/ini/invariants.c test/unit/ini/invariants.h \
	test/unit/ini/main.c \
	test/unit/ini/properties.c \
	test/unit/ini/queues.c \
	test/unit/ini/settings.c \
	test/unit/ini/syntax.c
test_unit_ini_test_LDADD = libourib.a $(CMOCKA_LIBS)
test/unit/ini/%.o: FOLDER_CPPFLAGS = $(CMOCKA_CFLAGS) \
	-DINI_CASES='"$(abs_top_srcdir)/test/unit/ini/cases"'

INI_SHELL_TESTS = test/unit/ini/32-bit.sh test/unit/ini/valgrind.sh
TESTS += test/unit/ini-test $(INI_SHELL_TESTS)
EXTRA_DIST += $(INI_SHELL_TESTS) test/unit/ini/cases test/unit/ini/standalone/cmocka.h
