check_PROGRAMS += test/connect/connect-probe
test_connect_connect_probe_SOURCES = test/connect/node.c test/connect/node.h test/connect/probe.c
test_connect_connect_probe_LDADD = $(OURIB_LIBS)
