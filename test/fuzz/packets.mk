# `make fuzz-packets` runs the target for FUZZ_SECONDS. It needs clang.

test/fuzz/packets.tidy.o: FOLDER_CPPFLAGS = $(PACKETS_FUZZ_CPPFLAGS)
PACKETS_FUZZ_CPPFLAGS = $(CMOCKA_CFLAGS) $(SIM_CPPFLAGS) -I$(top_srcdir)/test/protocol

test/fuzz/packets-fuzzer: test/fuzz/packets.c $(filter src/btl/%.c,$(libourib_a_SOURCES)) \
		test/protocol/libjob.a libourib.a $(SIM_LIBS)
	$(AM_V_CCLD)$(MKDIR_P) test/fuzz && $(FUZZ_CC) -std=c11 $(AM_CPPFLAGS) \
		$(PACKETS_FUZZ_CPPFLAGS) -g -O1 -fsanitize=fuzzer,address,undefined \
		-fno-sanitize-recover=all $(filter %.c,$^) $(JOB_LIBS) -o $@

fuzz-packets: test/fuzz/packets-fuzzer
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -timeout=25 -print_final_stats=1 \
		-use_value_profile=1 -rss_limit_mb=0 -malloc_limit_mb=64

.PHONY: fuzz-packets
CLEANFILES += test/fuzz/packets-fuzzer
EXTRA_DIST += test/fuzz/packets.c
