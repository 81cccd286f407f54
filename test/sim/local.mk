# A test program puts $(SIM_LIBS) after libourib.a and before the real libraries, and includes
# sim.h by way of $(SIM_CPPFLAGS). A test script that uses scripts/sim needs nothing more.
SIM_LIBS = test/sim/fabric-linked.o
SIM_CPPFLAGS = -I$(top_srcdir)/test/sim

sim_sources = \
	test/sim/arena.c test/sim/arena.h test/sim/bind.c test/sim/cm.c test/sim/cm.h \
	test/sim/command.c test/sim/connection.c test/sim/cq.c test/sim/describe.c test/sim/device.c \
	test/sim/fabric.c test/sim/files.c test/sim/libc.c test/sim/memory.c test/sim/network.c \
	test/sim/object.c test/sim/object.h test/sim/post.c test/sim/qp.c test/sim/queue.h \
	test/sim/rc.c test/sim/sim.h test/sim/topology.h test/sim/ud.c test/sim/words.c \
	test/sim/words.h

check_LIBRARIES += test/sim/liblinked.a test/sim/libplain.a
test_sim_liblinked_a_SOURCES = $(sim_sources) test/sim/linked.c

# One object, so that all of it is linked even where a sanitizer offers the same libc functions.
test/sim/fabric-linked.o: test/sim/liblinked.a
	$(AM_V_GEN)$(CC) $(CFLAGS) -r -nostdlib -o $@ -Wl,--whole-archive test/sim/liblinked.a

# What is preloaded into other people's programs cannot carry a sanitizer.
sim_plain_flags = -std=c11 -pthread -fPIC -fno-semantic-interposition -Wall -Wextra
test_sim_libplain_a_SOURCES = $(sim_sources)
test_sim_libplain_a_CFLAGS = $(sim_plain_flags)

check_PROGRAMS += test/sim/preload.so test/sim/launch
test_sim_preload_so_SOURCES = test/sim/preload.c
test_sim_preload_so_CFLAGS = $(sim_plain_flags)
test_sim_preload_so_LDFLAGS = -shared -Wl,-z,now -Wl,-Bsymbolic-functions \
	-Wl,--whole-archive,test/sim/libplain.a,--no-whole-archive
test_sim_preload_so_DEPENDENCIES = test/sim/libplain.a
test_sim_launch_SOURCES = test/sim/launch.c
test_sim_launch_CFLAGS = $(sim_plain_flags)
test_sim_launch_LDADD = test/sim/libplain.a

sim: test/sim/preload.so$(EXEEXT) test/sim/launch$(EXEEXT)
.PHONY: sim

EXTRA_DIST += scripts/sim

# The lab runs it too.
MPI_TARGETS += test/sim/conformance
test_sim_conformance_SOURCES = test/sim/conformance.c test/sim/pair.c test/sim/pair.h
test_sim_conformance_CFLAGS = $(sim_plain_flags)
test_sim_conformance_LDADD = $(RDMACM_LIBS) $(VERBS_LIBS)

check_PROGRAMS += test/sim/test
test_sim_test_SOURCES = test/sim/pair.c test/sim/pair.h test/sim/test-faults.c \
	test/sim/test-hosts.c test/sim/test-main.c test/sim/tests.h
test_sim_test_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
test_sim_test_LDADD = $(SIM_LIBS) $(RDMACM_LIBS) $(VERBS_LIBS) $(CMOCKA_LIBS)

TESTS += test/sim/test test/sim/programs.sh
EXTRA_DIST += test/sim/conformance.expected test/sim/programs.sh
