include test/unit/ini.mk
