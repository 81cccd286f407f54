include test/unit/ini.mk
include test/unit/device.mk
