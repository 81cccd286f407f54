# Sets VERBS_CFLAGS and VERBS_LIBS.
AC_DEFUN([OURIB_CHECK_VERBS], [
    OURIB_REQUIRE([VERBS], [libibverbs], [libibverbs-dev], [rdma-core-devel])
])
