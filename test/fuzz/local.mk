include test/fuzz/ini.mk
include test/fuzz/connect.mk
