# INI files and parameters as a user meets them: through ourib_info, ompi_info and mpirun.
CONFIG_TESTS = \
	test/config/device-params.sh \
	test/config/jobs.sh \
	test/config/openib-table.sh \
	test/config/parameters-page.sh
TESTS += $(CONFIG_TESTS)
EXTRA_DIST += $(CONFIG_TESTS) test/config/common.sh
