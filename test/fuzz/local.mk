include test/fuzz/ini.mk
