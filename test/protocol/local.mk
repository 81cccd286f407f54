include test/connect/local.mk
